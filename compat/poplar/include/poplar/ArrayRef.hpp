#pragma once

#include "poplar/detail/standard.hpp"

namespace poplar {

/// A view of adjacent elements that belong to someone else.
template <class T>
class ArrayRef {
 public:
  using value_type = T;
  using iterator = const T*;
  using const_iterator = const T*;

  ArrayRef() = default;
  ArrayRef(const T* data, std::size_t size) : data_(data), size_(size) {}
  ArrayRef(const std::initializer_list<T>& list) : ArrayRef(list.begin(), list.size()) {}
  template <class Allocator>
  ArrayRef(const std::vector<T, Allocator>& vector) : ArrayRef(vector.data(), vector.size()) {}
  template <std::size_t kSize>
  ArrayRef(const std::array<T, kSize>& array) : ArrayRef(array.data(), kSize) {}
  template <std::size_t kSize>
  ArrayRef(const T (&array)[kSize]) : ArrayRef(array, kSize) {}

  const T* data() const { return data_; }
  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  const T& front() const { return data_[0]; }
  const T& back() const { return data_[size_ - 1]; }
  const T& operator[](std::size_t index) const { return data_[index]; }
  std::vector<T> cloneAsVector() const { return std::vector<T>(begin(), end()); }

 private:
  const T* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace poplar
