// <plait/vertex.hpp> under Poplar's names, with the standard headers that such codelets take for granted.
#pragma once

#include <cassert>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "HalfFloat.hpp"

// NOLINTBEGIN(misc-unused-using-decls): they are for codelets
namespace poplar {

using plait::InOut;
using plait::Input;
using plait::MultiVertex;
using plait::Output;
using plait::VectorLayout;
using plait::VectorListLayout;
using plait::Vertex;

/// A tile's supervisor is a thread like any other here. It has no way to start workers.
using SupervisorVertex = Vertex;

/// Like a scalar field, it can be used as a pointer to what it holds.
template <class T, VectorLayout = VectorLayout::SPAN, unsigned Alignment = 1, bool Interleaved = false>
class Vector : public plait::Vector<T> {
 public:
  Vector() {}  // NOLINT(modernize-use-equals-default): clang would not allow a const Vector field
  Vector(const Vector&) = default;

  /// Writes the elements; it never connects the field to another.
  // NOLINTNEXTLINE(*-assign-operator, *-unhandled-self-assignment)
  const Vector& operator=(const Vector& other) const {
    assert(other.size() == this->size());
    for (std::size_t i = 0; i < this->size() && i < other.size(); ++i) (*this)[i] = other[i];
    return *this;
  }

  const Vector& operator*() const { return *this; }
  const Vector* operator->() const { return this; }
};

template <class T, VectorListLayout = VectorListLayout::DELTANELEMENTS, unsigned Alignment = 1,
          bool Interleaved = false>
class VectorList : public Vector<Vector<T>> {};

}  // namespace poplar
// NOLINTEND(misc-unused-using-decls)

// Poplar's codelets cast `&input[0]` as a plain pointer, so the elements of these are never const.
namespace plait::vertex_detail {

template <class T, VectorLayout Layout, unsigned Alignment, bool Interleaved>
struct Access<poplar::Vector<T, Layout, Alignment, Interleaved>> {
  using Read = poplar::Vector<T>;
  using Write = Read;
};
template <class T, VectorListLayout Layout, unsigned Alignment, bool Interleaved>
struct Access<poplar::VectorList<T, Layout, Alignment, Interleaved>> {
  using Read = poplar::VectorList<T>;
  using Write = Read;
};

}  // namespace plait::vertex_detail
