#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "plait/dtype.hpp"
#include "plait/export.hpp"

namespace plait {

/// Extents, outermost first. A scalar's shape is empty.
using Shape = std::vector<std::int64_t>;

/// A dense, row-major array in host memory. Copies of an Array share its elements.
class PLAIT_API Array {
 public:
  /// A float32 array of shape [0].
  Array() = default;

  static Array zeros(DType dtype, Shape shape);
  static Array uninitialized(DType dtype, Shape shape);

  /// A copy of `values`, which must have as many elements as `shape`.
  template <class T>
  static Array from(const Shape& shape, const std::vector<T>& values) {
    check_count(shape, values.size());
    Array array = uninitialized(dtype_of<T>(), shape);
    std::copy(values.begin(), values.end(), array.mutable_values<T>().begin());
    return array;
  }

  /// The caller's memory, without a copy. It must outlive the Array, which `owner` can ensure.
  /// An Array made from a pointer to const is read-only.
  static Array borrow(DType dtype, Shape shape, void* data, std::shared_ptr<const void> owner = {});
  static Array borrow(DType dtype, Shape shape, const void* data, std::shared_ptr<const void> owner = {});

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  std::int64_t size() const { return size_; }
  std::size_t size_bytes() const { return static_cast<std::size_t>(size_) * size_of(dtype_); }

  const void* data() const { return data_; }
  /// Throws if the array is read-only.
  void* mutable_data() const;
  /// What keeps the elements alive; null if that is left to the caller.
  const std::shared_ptr<const void>& owner() const { return owner_; }

  /// The elements. Throws unless T matches the array's type.
  template <class T>
  std::span<const T> values() const {
    check_access(dtype_of<T>());
    return {static_cast<const T*>(data()), static_cast<std::size_t>(size_)};
  }
  template <class T>
  std::span<T> mutable_values() const {
    check_access(dtype_of<T>());
    return {static_cast<T*>(mutable_data()), static_cast<std::size_t>(size_)};
  }

  /// A writable array with elements of its own.
  Array copy() const;

  /// The same elements under another shape of the same size.
  Array reshape(Shape shape) const;

 private:
  static void check_count(const Shape& shape, std::size_t count);
  void check_access(DType dtype) const;

  DType dtype_ = DType::float32;
  bool writable_ = true;
  Shape shape_{0};
  std::int64_t size_ = 0;
  const void* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

using NamedArrays = std::map<std::string, Array>;

}  // namespace plait
