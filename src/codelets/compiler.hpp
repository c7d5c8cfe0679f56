#pragma once

#include <cstdint>
#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "codelets/process.hpp"
#include "plait/codelets.hpp"

namespace plait::codelets {

/// C++ from a file, or from a string if `file` is empty.
struct Code {
  std::filesystem::path file;
  std::string text;
};

enum class Cpu : std::uint8_t { native, baseline };

/// The system's C++ compiler, with the flags for codelets. Its errors are InputErrors.
class Compiler {
 public:
  /// This starts no process. It throws MachineError if there is no compiler.
  Compiler(const CodeletOptions& options, Cpu cpu);

  /// Returns a digest of all that decides the results, except the code and the files that it includes.
  std::string identity() const;
  /// Returns the folders in which the compiler looks for headers, including those that do not exist yet. The
  /// list is empty if the compiler does not report them.
  std::vector<std::filesystem::path> search_path() const;

  const CodeletOptions& options() const { return options_; }

  std::string preprocess(const Code& code) const;

  struct Built {
    std::string library;  ///< The bytes of a shared library.
    /// The files that the linker read or looked for.
    std::set<std::string> linked;
  };

  /// The classes with these stems may leave their default constructors undefined.
  Built build(const std::string& preprocessed, const std::string& stub,
              const std::set<std::string>& stems) const;

 private:
  using Arguments = std::vector<std::string>;

  /// Runs one stage, whose result goes to `output`. It has failed unless that file exists afterwards.
  Outcome run(const Arguments& stage, const std::filesystem::path& output, const TemporaryFolder& scratch,
              std::string_view input = "") const;

  Arguments program_;
  Arguments our_flags_;
  CodeletOptions options_;
};

}  // namespace plait::codelets
