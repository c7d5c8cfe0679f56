#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

#include "plait/array.hpp"

namespace plait {

/// A file's bytes, read-only. A regular file is mapped; a pipe is read. Copies share the bytes.
class MappedFile {
 public:
  /// Throws InputError, naming the file, if it cannot be read.
  explicit MappedFile(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }
  std::string_view bytes() const { return bytes_; }

  /// An array over `part` of `bytes()`, which keeps the mapping alive. It may be unaligned.
  Array borrow(DType dtype, Shape shape, std::string_view part) const;

  /// Refuses to go on if the file has been rewritten in place, which changes the mapped bytes.
  void check_unchanged() const;

 private:
  std::filesystem::path path_;
  std::string_view bytes_;
  std::shared_ptr<const void> owner_;
};

/// If `array` lies in a mapped file, gives its pages back. They are read again on the next access.
void release_mapped_pages(const Array& array);

}  // namespace plait
