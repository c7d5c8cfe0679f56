// Small services of the file system and the environment.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace plait {

/// A new, private, temporary folder that goes away with this object.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path write(const std::filesystem::path& name, std::string_view bytes) const;

 private:
  std::filesystem::path path_;
};

/// Returns an empty string if the variable is not set.
std::string environment_variable(const char* name);

/// Returns nothing if the file cannot be read. It is not mapped, since others may be rewriting it.
std::optional<std::string> read_file(const std::filesystem::path& path);

/// Throws MachineError, with the text of the `errno` value `cause`.
[[noreturn]] void fail_machine(const std::string& what, int cause);

}  // namespace plait
