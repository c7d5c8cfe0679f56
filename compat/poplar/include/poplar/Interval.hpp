#pragma once

#include "poplar/detail/standard.hpp"

namespace poplar {

/// The positions [begin, end).
class Interval {
 public:
  Interval() = default;
  Interval(std::size_t begin, std::size_t end) : begin_(begin), end_(end) {}

  std::size_t begin() const { return begin_; }
  std::size_t end() const { return end_; }
  std::size_t lower() const { return begin_; }
  std::size_t upper() const { return end_; }
  std::size_t size() const { return end_ - begin_; }

  friend bool operator==(const Interval& a, const Interval& b) { return a.ends() == b.ends(); }
  friend bool operator!=(const Interval& a, const Interval& b) { return a.ends() != b.ends(); }
  friend bool operator<(const Interval& a, const Interval& b) { return a.ends() < b.ends(); }
  friend std::ostream& operator<<(std::ostream& out, const Interval& interval) {
    return out << '[' << interval.begin_ << ',' << interval.end_ << ')';
  }

 private:
  std::pair<std::size_t, std::size_t> ends() const { return {begin_, end_}; }

  std::size_t begin_ = 0;
  std::size_t end_ = 0;
};

}  // namespace poplar
