#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string_view>

#include "plait/array.hpp"

namespace plait {

/// A snapshot of a file's bytes, read-only. Copies share the bytes.
///
/// A mapping of the file itself would show whatever is written there later, and would raise SIGBUS if the
/// file were cut short. So a large file is copied to a temporary file that has no name, and that is mapped.
/// Anything else is read into memory.
class MappedFile {
 public:
  /// Takes no more than the first `most` bytes. Throws InputError, naming the file, if it cannot be read or
  /// changes meanwhile.
  explicit MappedFile(std::filesystem::path path, std::size_t most = SIZE_MAX);
  /// A copy of `bytes`, which were never a file. `name` stands for the path.
  MappedFile(std::filesystem::path name, std::string_view bytes);

  /// Whether `path()` is only a name.
  bool is_from_memory() const { return is_from_memory_; }
  const std::filesystem::path& path() const { return path_; }
  std::string_view bytes() const { return bytes_; }

  /// An array over `part` of `bytes()`, which keeps the snapshot alive. It may be unaligned.
  Array borrow(DType dtype, Shape shape, std::string_view part) const;

 private:
  std::filesystem::path path_;
  std::string_view bytes_;
  std::shared_ptr<const void> owner_;
  bool is_from_memory_ = false;
};

/// Whether `array` lies in a snapshot that is mapped, and so can never change.
bool is_mapped(const Array& array);

/// If `array` lies in a mapped file, gives its pages back. They are read again on the next access.
void release_mapped_pages(const Array& array);

}  // namespace plait
