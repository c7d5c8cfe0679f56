#include "base/mapped_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <ctime>
#include <string>
#include <system_error>
#include <tuple>
#include <utility>
#include <vector>

#include "base/fail.hpp"
#include "base/interruption.hpp"
#include "base/machine.hpp"
#include "base/memory.hpp"

namespace plait {
namespace {

/// A smaller file is read into memory, which costs less than making a temporary file to map.
constexpr std::size_t kLeastMappedFile = 256 << 10;

/// Writes of this size put huge pages in the page cache, which cost almost nothing to map.
constexpr std::size_t kChunkBytes = 2 << 20;

/// A write may outlast its timestamp, and some file systems keep those only to two seconds.
constexpr std::time_t kSecondsToSettle = 3;

/// A mapping's deleter. Its type is also how an array's owner is known to be a mapping.
struct Unmap {
  std::size_t size;
  void operator()(const void* data) const { munmap(const_cast<void*>(data), size); }
};

void release_pages(const std::shared_ptr<const void>& owner, const void* data, std::size_t size) {
  if (std::get_deleter<Unmap>(owner) == nullptr) return;
  const std::size_t into_page = reinterpret_cast<std::uintptr_t>(data) % sysconf(_SC_PAGESIZE);
  madvise(static_cast<std::byte*>(const_cast<void*>(data)) - into_page, into_page + size, MADV_DONTNEED);
}

class OpenFile {
 public:
  OpenFile(const char* path, int flags) : descriptor_(open(path, flags | O_CLOEXEC, S_IRUSR | S_IWUSR)) {}
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  /// The descriptor is negative if the file could not be opened.
  int descriptor() const { return descriptor_; }

 private:
  int descriptor_;
};

/// Whether `size` bytes leave the disk half of its free space, and do not raise SIGXFSZ.
bool has_room(const OpenFile& file, std::size_t size) {
  struct statvfs disk {};
  rlimit limit{};
  return fstatvfs(file.descriptor(), &disk) == 0 && size <= disk.f_bavail * disk.f_frsize / 2 &&
         getrlimit(RLIMIT_FSIZE, &limit) == 0 && size <= limit.rlim_cur;
}

class SnapshotReader {
 public:
  SnapshotReader(const std::filesystem::path& path, std::size_t most)
      : path_(&path), most_(most), file_(path.c_str(), O_RDONLY) {
    if (file_.descriptor() < 0) fail_to_read();
    opened_ = status();
  }

  /// Returns 0 if the size is not known, as for a pipe.
  std::size_t size() const {
    return S_ISREG(opened_.st_mode) ? std::min(static_cast<std::size_t>(opened_.st_size), most_) : 0;
  }

  /// Maps a temporary copy. Returns null if there is no room for a temporary file, or if the size has
  /// changed.
  std::shared_ptr<const void> map_copy() const {
    // Unlike /tmp, /var/tmp is on a disk, so the system can page the copy out.
    const char* folder = std::getenv("TMPDIR");
    const OpenFile copy(folder != nullptr && *folder != '\0' ? folder : "/var/tmp",
                        O_TMPFILE | O_EXCL | O_RDWR);
    if (!has_room(copy, size())) return nullptr;
    std::ignore = fallocate(copy.descriptor(), 0, 0, static_cast<off_t>(size()));  // only for speed
    std::size_t copied = 0;
    bool is_whole = true;
    for_each_chunk([&](std::string_view chunk) {
      is_whole = is_whole && write(copy.descriptor(), chunk.data(), chunk.size()) == std::ssize(chunk);
      copied += chunk.size();
    });
    if (!is_whole || copied != size()) return nullptr;
    const void* data = mmap(nullptr, size(), PROT_READ, MAP_PRIVATE, copy.descriptor(), 0);
    if (data == MAP_FAILED) fail_to_read();
    return {data, Unmap{size()}};
  }

  std::vector<char> read_all() const {
    std::vector<char> bytes;
    const auto make_room = [&](std::size_t count) {
      if (count > available_memory() / 2) fail("{}: the file is too long to hold in memory", path_->string());
      bytes.reserve(count);
    };
    make_room(std::max<std::size_t>(size(), 1));
    for_each_chunk([&](std::string_view chunk) {
      if (chunk.size() > bytes.capacity() - bytes.size()) make_room(2 * bytes.size() + chunk.size());
      bytes.insert(bytes.end(), chunk.begin(), chunk.end());
    });
    return bytes;
  }

  /// Whether a writer may have been at work since the file was opened. No writer can restore `st_ctim`.
  bool is_unsettled() const {
    const timespec changed = status().st_ctim;
    return changed.tv_sec != opened_.st_ctim.tv_sec || changed.tv_nsec != opened_.st_ctim.tv_nsec ||
           std::abs(opened_at_ - changed.tv_sec) <= kSecondsToSettle;
  }

  /// Reads the file again, and refuses a `snapshot` that mixes two versions of it.
  void verify(std::string_view snapshot, const std::shared_ptr<const void>& owner) const {
    const auto expect = [&](bool is_same) {
      if (!is_same) fail("{}: the file changed while it was being read; try again", path_->string());
    };
    std::size_t done = 0;
    for_each_chunk([&](std::string_view chunk) {
      expect(snapshot.substr(done).starts_with(chunk));
      release_pages(owner, snapshot.data() + done, chunk.size());
      done += chunk.size();
    });
    expect(done == snapshot.size());
  }

 private:
  template <class Take>
  void for_each_chunk(const Take& take) const {
    if (size() > 0 && lseek(file_.descriptor(), 0, SEEK_SET) != 0) fail_to_read();
    const std::size_t capacity = std::clamp<std::size_t>(size(), 64 << 10, kChunkBytes);
    const Buffer chunk = allocate_pages(capacity);
    for (std::size_t left = most_; left > 0;) {
      const ssize_t count = read(file_.descriptor(), chunk.get(), std::min(capacity, left));
      if (count == 0) return;
      if (count < 0) {
        if (errno != EINTR) fail_to_read();
        poll_interruption();
        continue;
      }
      take(std::string_view(reinterpret_cast<const char*>(chunk.get()), count));
      left -= count;
    }
  }

  struct stat status() const {
    struct stat now {};
    if (fstat(file_.descriptor(), &now) != 0) fail_to_read();
    return now;
  }

  [[noreturn]] void fail_to_read() const {
    const int cause = errno;
    const std::string message =
        fmt::format("{}: cannot read the file: {}", path_->string(), std::generic_category().message(cause));
    if (cause == ENOMEM || cause == EIO || cause == EMFILE || cause == ENFILE) throw MachineError(message);
    throw InputError(message);
  }

  const std::filesystem::path* path_;
  std::size_t most_;
  std::time_t opened_at_ = std::time(nullptr);
  OpenFile file_;
  struct stat opened_ {};
};

}  // namespace

MappedFile::MappedFile(std::filesystem::path path, std::size_t most) : path_(std::move(path)) {
  const SnapshotReader reader(path_, most);
  if (reader.size() >= kLeastMappedFile) owner_ = reader.map_copy();
  if (owner_ != nullptr) {
    bytes_ = {static_cast<const char*>(owner_.get()), reader.size()};
  } else {
    const auto held = std::make_shared<const std::vector<char>>(reader.read_all());
    bytes_ = {held->data(), held->size()};
    owner_ = held;
  }
  if (reader.size() > 0 && reader.is_unsettled()) reader.verify(bytes_, owner_);
}

MappedFile::MappedFile(std::filesystem::path name, std::string_view bytes)
    : path_(std::move(name)), is_from_memory_(true) {
  const Array copy =
      Array::borrow(DType::uint8, {std::ssize(bytes)}, bytes.empty() ? "" : bytes.data()).copy();
  bytes_ = {static_cast<const char*>(copy.data()), bytes.size()};
  owner_ = copy.owner();
}

Array MappedFile::borrow(DType dtype, Shape shape, std::string_view part) const {
  Array array = Array::borrow(dtype, std::move(shape), part.empty() ? bytes_.data() : part.data(), owner_);
  if (array.size_bytes() != part.size()) {
    fail("{} {} needs {} bytes, but the file holds {}", dtype, array.shape(), array.size_bytes(),
         part.size());
  }
  return array;
}

bool is_mapped(const Array& array) { return std::get_deleter<Unmap>(array.owner()) != nullptr; }

void release_mapped_pages(const Array& array) {
  release_pages(array.owner(), array.data(), array.size_bytes());
}

}  // namespace plait
