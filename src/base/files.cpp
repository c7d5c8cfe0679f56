#include "base/files.hpp"

#include <ftw.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <memory>
#include <tuple>

#include "base/fail.hpp"

namespace plait {

namespace fs = std::filesystem;

void fail_machine(const std::string& what, int cause) {
  throw MachineError(fmt::format("{}: {}", what, std::generic_category().message(cause)));
}

TemporaryFolder::TemporaryFolder() {
  const std::string parent = environment_variable("TMPDIR");
  std::string pattern = fs::absolute(parent.empty() ? "/tmp" : parent) / "plait-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) {
    const int cause = errno;
    fail_machine(fmt::format("cannot make a folder in {} (set TMPDIR to use another place)",
                             fs::path(pattern).parent_path().string()),
                 cause);
  }
  try {
    path_ = pattern;
  } catch (const std::bad_alloc&) {
    rmdir(pattern.c_str());
    throw;
  }
}

TemporaryFolder::~TemporaryFolder() {
  // fs::remove_all would end the process if memory ran out.
  const auto remove = [](const char* path, const struct stat* /*status*/, int /*kind*/, FTW* /*place*/) {
    std::ignore = std::remove(path);
    return 0;
  };
  nftw(path_.c_str(), remove, /*descriptors=*/4, FTW_DEPTH | FTW_PHYS);
}

fs::path TemporaryFolder::write(const fs::path& name, std::string_view bytes) const {
  fs::path file = path_ / name;
  std::error_code ignored;
  fs::create_directories(file.parent_path(), ignored);
  if (!(std::ofstream(file, std::ios::binary) << bytes << std::flush)) {
    const int cause = errno;
    fail_machine(file.string() + ": cannot write", cause);
  }
  return file;
}

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::optional<std::string> read_file(const fs::path& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (file == nullptr) return std::nullopt;
  std::string bytes;
  std::array<char, 1 << 16> chunk{};
  while (const std::size_t count = std::fread(chunk.data(), 1, chunk.size(), file.get())) {
    bytes.append(chunk.data(), count);
  }
  if (std::ferror(file.get()) != 0) return std::nullopt;
  return bytes;
}

}  // namespace plait
