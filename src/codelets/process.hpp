// Running other programs, and a place for their files.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace plait::codelets {

/// A new, private, temporary folder that goes away with this object.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path write(const std::filesystem::path& name, std::string_view bytes) const;

 private:
  std::filesystem::path path_;
};

/// Empty if it is not set.
std::string environment_variable(const char* name);

/// Nothing if the file cannot be read. It is not mapped, since others may be rewriting it.
std::optional<std::string> read_file(const std::filesystem::path& path);

/// Looks along $PATH, unless the name has a slash.
std::optional<std::filesystem::path> find_program(const std::string& name);

struct Outcome {
  bool failed;  ///< False too where the host program ignores SIGCHLD, which discards the status.
  std::string messages;
};

/// Runs a program with no shell, in the C locale, and waits for it. Throws MachineError if it cannot be
/// started or is killed.
Outcome run_program(std::vector<std::string> arguments, std::string_view input, const Scratch& scratch);

}  // namespace plait::codelets
