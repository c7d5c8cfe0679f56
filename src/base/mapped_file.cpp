#include "base/mapped_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <string>
#include <system_error>
#include <tuple>
#include <utility>

#include "base/fail.hpp"
#include "base/machine.hpp"

namespace plait {
namespace {

using Identity = std::pair<dev_t, ino_t>;
using Version = std::tuple<off_t, time_t, long>;  // size and time of last change

Version version_of(const struct stat& status) {
  return {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

/// A mapping's deleter. Its type is also how an array's owner is known to be a mapping.
struct Unmap {
  std::filesystem::path path;  // not a descriptor, since a model may have thousands of files
  Identity identity;
  Version version;
  void operator()(const void* data) const { munmap(const_cast<void*>(data), std::get<0>(version)); }
};

[[noreturn]] void fail_to_read(const std::filesystem::path& path) {
  const int cause = errno;
  const std::string message =
      fmt::format("{}: cannot read the file: {}", path.string(), std::generic_category().message(cause));
  if (cause == ENOMEM || cause == EIO || cause == EMFILE || cause == ENFILE) throw MachineError(message);
  throw InputError(message);
}

std::string read_to_end(std::FILE* file, const std::filesystem::path& path) {
  std::string bytes;
  std::array<char, 1 << 16> chunk{};
  while (const std::size_t count = std::fread(chunk.data(), 1, chunk.size(), file)) {
    if (bytes.size() > available_memory() / 4) fail("{}: the stream is too long to hold", path.string());
    bytes.append(chunk.data(), count);
  }
  if (std::ferror(file) != 0) fail_to_read(path);
  return bytes;
}

}  // namespace

MappedFile::MappedFile(std::filesystem::path path) : path_(std::move(path)) {
  std::FILE* opened = std::fopen(path_.c_str(), "rbe");
  if (opened == nullptr) fail_to_read(path_);
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(opened, std::fclose);
  struct stat status {};
  if (fstat(fileno(opened), &status) != 0) fail_to_read(path_);

  if (!S_ISREG(status.st_mode) || status.st_size == 0) {
    const auto text = std::make_shared<std::string>(read_to_end(opened, path_));
    bytes_ = *text;
    owner_ = text;
    return;
  }
  std::error_code ignored;
  Unmap unmap{std::filesystem::absolute(path_, ignored), {status.st_dev, status.st_ino}, version_of(status)};
  const void* data = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, fileno(opened), 0);
  if (data == MAP_FAILED) fail_to_read(path_);
  owner_ = std::shared_ptr<const void>(data, std::move(unmap));
  bytes_ = {static_cast<const char*>(data), static_cast<std::size_t>(status.st_size)};
}

Array MappedFile::borrow(DType dtype, Shape shape, std::string_view part) const {
  Array array = Array::borrow(dtype, std::move(shape), part.empty() ? bytes_.data() : part.data(), owner_);
  if (array.size_bytes() != part.size()) {
    fail("{} {} needs {} bytes, but the file holds {}", dtype, array.shape(), array.size_bytes(),
         part.size());
  }
  return array;
}

void MappedFile::check_unchanged() const {
  const auto* mapping = std::get_deleter<Unmap>(owner_);
  if (mapping == nullptr) return;
  struct stat status {};
  // Removing a file, or putting another in its place, leaves the mapping as it was.
  if (stat(mapping->path.c_str(), &status) != 0 ||
      Identity(status.st_dev, status.st_ino) != mapping->identity)
    return;
  if (version_of(status) != mapping->version) {
    fail("{}: the file has been rewritten since it was loaded; load it again", path_.string());
  }
}

void release_mapped_pages(const Array& array) {
  if (std::get_deleter<Unmap>(array.owner()) == nullptr) return;
  const auto* begin = static_cast<const std::byte*>(array.data());
  const std::size_t into_page = reinterpret_cast<std::uintptr_t>(begin) % sysconf(_SC_PAGESIZE);
  madvise(const_cast<std::byte*>(begin - into_page), into_page + array.size_bytes(), MADV_DONTNEED);
}

}  // namespace plait
