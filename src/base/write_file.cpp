#include "base/write_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <optional>
#include <random>

#include "base/fail.hpp"

namespace plait {
namespace {

namespace fs = std::filesystem;

void check(bool succeeded) {
  if (!succeeded) throw std::system_error(errno, std::generic_category());
}

using Parts = std::initializer_list<std::string_view>;

class OpenFile {
 public:
  OpenFile(const fs::path& path, int flags)
      : descriptor_(open(path.c_str(), O_WRONLY | O_CLOEXEC | flags, 0666)) {}
  explicit OpenFile(int shared) : descriptor_(fcntl(shared, F_DUPFD_CLOEXEC, 0)) {}
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile() {
    if (is_open()) close(descriptor_);
  }

  bool is_open() const { return descriptor_ >= 0; }

  void write(Parts parts) const {
    check(is_open());
    for (std::string_view rest : parts) {
      while (!rest.empty()) {
        const ssize_t count = ::write(descriptor_, rest.data(), rest.size());
        check(count >= 0 || errno == EINTR);
        rest.remove_prefix(std::max<ssize_t>(count, 0));
      }
    }
    // Some file systems report a full disk only now. Pipes and devices have nothing to sync.
    check(fsync(descriptor_) == 0 || errno == EINVAL || errno == ENOTSUP);
  }

  bool give_name(const fs::path& path) const {
    const std::string self = fmt::format("/proc/self/fd/{}", descriptor_);
    return linkat(AT_FDCWD, self.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0;
  }

 private:
  int descriptor_;
};

/// Where the system allows, the file has no name until it is whole, so that a kill leaves nothing behind.
void write_draft(const fs::path& draft, Parts parts) {
#ifdef O_TMPFILE
  if (const OpenFile nameless(draft.parent_path(), O_TMPFILE); nameless.is_open()) {
    nameless.write(parts);
    if (nameless.give_name(draft)) return;
  }
#endif
  OpenFile(draft, O_CREAT | O_EXCL).write(parts);
}

/// Writes a draft beside `path`, then renames it, which is atomic.
void replace(const fs::path& path, const fs::file_status& old, Parts parts) {
  std::random_device random;
  const fs::path draft = path.parent_path() / fmt::format(".plait-{:08x}{:08x}.tmp", random(), random());
  std::error_code ignored;
  try {
    write_draft(draft, parts);
    if (fs::exists(old)) fs::permissions(draft, old.permissions(), ignored);
    fs::rename(draft, path);
  } catch (...) {
    fs::remove(draft, ignored);
    throw;
  }
}

/// Standard output or error, if that has been redirected to `path`.
std::optional<int> stream_to(const fs::path& path) {
  struct stat file {};
  if (stat(path.c_str(), &file) != 0) return std::nullopt;
  for (const int descriptor : {STDOUT_FILENO, STDERR_FILENO}) {
    struct stat stream {};
    if (fstat(descriptor, &stream) == 0 && stream.st_dev == file.st_dev && stream.st_ino == file.st_ino)
      return descriptor;
  }
  return std::nullopt;
}

/// Follows links, even to a file that is yet to be made. `fs::status` has refused a cycle of them.
fs::path target_of(fs::path path) {
  while (fs::is_symlink(path)) path = path.parent_path() / fs::read_symlink(path);
  return path;
}

}  // namespace

void write_file(const fs::path& path, std::initializer_list<std::string_view> parts) {
  try {
    const fs::file_status status = fs::status(path);
    if (fs::exists(status) && !fs::is_regular_file(status)) {
      OpenFile(path, O_TRUNC).write(parts);
    } else if (const std::optional<int> stream = stream_to(path)) {
      OpenFile(*stream).write(parts);  // a new file would lose what else is written there
    } else {
      check(!fs::exists(status) || access(path.c_str(), W_OK) == 0);
      replace(target_of(fs::absolute(path)), status, parts);
    }
  } catch (const std::system_error& error) {
    fail_to_write(path, error.code());
  }
}

bool would_replace(const fs::path& path) {
  std::error_code missing;
  return fs::is_regular_file(path, missing) && !stream_to(path);
}

void fail_to_write(const fs::path& path, std::error_code cause) {
  constexpr std::array kMachineFaults = {ENOSPC, EDQUOT, EFBIG, EIO, ENOMEM, EMFILE, ENFILE, EPIPE};
  const std::string message = fmt::format("{}: cannot write: {}", path.string(), cause.message());
  if (std::ranges::count(kMachineFaults, cause.value()) > 0) throw MachineError(message);
  throw InputError(message);
}

}  // namespace plait
