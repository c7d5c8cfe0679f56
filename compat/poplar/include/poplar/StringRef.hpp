#pragma once

#include "poplar/detail/standard.hpp"

namespace poplar {

/// A view of characters that belong to someone else.
class StringRef {
 public:
  StringRef() = default;
  StringRef(const char* text) : data_(text), size_(std::strlen(text)) {}
  StringRef(const char* text, std::size_t size) : data_(text), size_(size) {}
  StringRef(const std::string& text) : data_(text.data()), size_(text.size()) {}

  const char* data() const { return data_; }
  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  const char* begin() const { return data_; }
  const char* end() const { return data_ + size_; }
  std::string cloneAsString() const { return {data_, size_}; }
  operator std::string() const { return cloneAsString(); }

  friend bool operator==(StringRef a, StringRef b) {
    return a.size_ == b.size_ && std::equal(a.begin(), a.end(), b.begin());
  }
  friend bool operator!=(StringRef a, StringRef b) { return !(a == b); }
  friend std::string operator+(StringRef a, StringRef b) {
    return a.cloneAsString().append(b.data_, b.size_);
  }
  friend std::ostream& operator<<(std::ostream& out, StringRef text) { return out << text.cloneAsString(); }

 private:
  const char* data_ = "";
  std::size_t size_ = 0;
};

}  // namespace poplar
