#include "base/write_file.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <random>

#include "base/fail.hpp"

namespace plait {
namespace {

namespace fs = std::filesystem;

void check(bool succeeded) {
  if (!succeeded) throw std::system_error(errno, std::generic_category());
}

void write_parts(const fs::path& path, const char* mode, std::initializer_list<std::string_view> parts) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), mode), std::fclose);
  check(file != nullptr);
  for (const std::string_view part : parts) {
    check(part.empty() || std::fwrite(part.data(), 1, part.size(), file.get()) == part.size());
  }
  check(std::fflush(file.get()) == 0);
  // Some file systems report a full disk only now. Pipes and devices have nothing to sync.
  check(fsync(fileno(file.get())) == 0 || errno == EINVAL || errno == ENOTSUP);
}

/// Writes a draft beside `path`, then renames it, which is atomic.
void replace(const fs::path& path, const fs::file_status& old,
             std::initializer_list<std::string_view> parts) {
  std::random_device random;
  const fs::path draft = path.parent_path() / fmt::format(".plait-{:08x}{:08x}.tmp", random(), random());
  std::error_code ignored;
  try {
    write_parts(draft, "wbxe", parts);
    if (fs::exists(old)) fs::permissions(draft, old.permissions(), ignored);
    fs::rename(draft, path);
  } catch (...) {
    fs::remove(draft, ignored);
    throw;
  }
}

}  // namespace

void write_file(const fs::path& path, std::initializer_list<std::string_view> parts) {
  try {
    const fs::file_status status = fs::status(path);
    if (fs::exists(status) && !fs::is_regular_file(status)) {
      write_parts(path, "wbe", parts);
    } else {
      replace(fs::weakly_canonical(path), status, parts);
    }
  } catch (const std::system_error& error) {
    fail_to_write(path, error.code());
  }
}

void fail_to_write(const fs::path& path, std::error_code cause) {
  constexpr std::array kMachineFaults = {ENOSPC, EDQUOT, EFBIG, EIO, ENOMEM, EMFILE, ENFILE, EPIPE};
  const std::string message = fmt::format("{}: cannot write: {}", path.string(), cause.message());
  if (std::ranges::count(kMachineFaults, cause.value()) > 0) throw MachineError(message);
  throw InputError(message);
}

}  // namespace plait
