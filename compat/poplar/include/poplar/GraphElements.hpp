#pragma once

#include "poplar/StringRef.hpp"
#include "poplar/exceptions.hpp"

namespace poplar {

class ComputeSet {
 private:
  friend struct detail::Access;
  detail::Handle<detail::SetState> set_;
};

/// A field of a vertex, or one entry of a field that has been given a size.
class PLAIT_API FieldRef {
 public:
  FieldRef operator[](std::size_t index) const;
  bool isIndexed() const { return indexed_; }

 private:
  friend class VertexRef;
  friend struct detail::Access;
  detail::Handle<detail::VertexState> vertex_;
  std::string name_;
  bool indexed_ = false;
  std::size_t index_ = 0;
};

class PLAIT_API VertexRef {
 public:
  FieldRef operator[](StringRef field) const;

 private:
  friend class Graph;
  friend struct detail::Access;
  detail::Handle<detail::VertexState> vertex_;
};

}  // namespace poplar
