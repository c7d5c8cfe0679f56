#include "codelets/stamp.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include "base/digest.hpp"
#include "codelets/process.hpp"

namespace plait::codelets {

std::string quick_stamp(const std::filesystem::path& file) {
  struct stat status {};
  if (stat(file.c_str(), &status) != 0) return "";
  return fmt::format("{} {}.{}", status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

std::string content_stamp(const std::filesystem::path& file) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(file, ignored)) return "";
  const std::optional<std::string> bytes = read_file(file);
  return bytes ? digest({*bytes}) : "";
}

}  // namespace plait::codelets
