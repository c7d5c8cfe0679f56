#include "plait/array.hpp"

#include <cstring>

#include "base/fail.hpp"
#include "base/memory.hpp"
#include "base/shape.hpp"

namespace plait {

Array Array::uninitialized(DType dtype, Shape shape) {
  Buffer buffer = allocate(element_count(shape) * size_of(dtype));
  void* const data = buffer.get();
  return borrow(dtype, std::move(shape), data, std::move(buffer));
}

Array Array::zeros(DType dtype, Shape shape) {
  Array array = uninitialized(dtype, std::move(shape));
  std::memset(array.mutable_data(), 0, array.size_bytes());
  return array;
}

Array Array::borrow(DType dtype, Shape shape, const void* data, std::shared_ptr<const void> owner) {
  Array array;
  array.size_ = element_count(shape);
  if (data == nullptr && array.size_ > 0) fail("an array of shape {} cannot borrow a null pointer", shape);
  array.dtype_ = dtype;
  array.writable_ = false;
  array.shape_ = std::move(shape);
  array.data_ = data;
  array.owner_ = std::move(owner);
  return array;
}

Array Array::borrow(DType dtype, Shape shape, void* data, std::shared_ptr<const void> owner) {
  Array array = borrow(dtype, std::move(shape), static_cast<const void*>(data), std::move(owner));
  array.writable_ = true;
  return array;
}

void* Array::mutable_data() const {
  if (!writable_) fail("the array is read-only");
  return const_cast<void*>(data_);
}

Array Array::copy() const {
  Array array = uninitialized(dtype_, shape_);
  if (size_ > 0) std::memcpy(array.mutable_data(), data_, size_bytes());
  return array;
}

Array Array::reshape(Shape shape) const {
  check_count(shape, size_);
  Array array = *this;
  array.shape_ = std::move(shape);
  return array;
}

void Array::check_count(const Shape& shape, std::size_t count) {
  const auto needed = static_cast<std::size_t>(element_count(shape));
  if (needed != count) fail("the shape {} needs {} elements, not {}", shape, needed, count);
}

void Array::check_access(DType dtype) const {
  if (dtype != dtype_) fail("the array holds {}, not {}", dtype_, dtype);
  if (reinterpret_cast<std::uintptr_t>(data_) % size_of(dtype) != 0) {
    fail("the array's memory is not aligned for {}", dtype);
  }
}

}  // namespace plait
