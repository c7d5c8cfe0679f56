#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "ir/vertex_abi.hpp"

namespace plait::ir {

/// The vertices of an Execute. Bags are named by slot: their position among those that it reads.
///
/// Slot 0 is bytes of state. It holds the vertex objects, a class at a time; then the tables and plain
/// vectors that they point to; then the staging of the views that are not contiguous.
struct VertexSet {
  static constexpr std::uint32_t kOwnSlot = 0;
  static constexpr int kNoTile = -1;

  /// Adjacent objects of one class: vertices [first, first + count).
  struct Batch {
    std::shared_ptr<const VertexClass> type;
    std::size_t offset;
    std::size_t first;
    std::size_t count;
  };

  struct Vertex {
    std::size_t number;  ///< In the order in which the user added them.
    int tile;
    std::int64_t cycles;    ///< The user's estimate; negative if there is none.
    std::size_t own_bytes;  ///< The size of its object, tables and plain vectors.
  };

  /// The FieldSpan at byte `span` of slot 0 points to `size` elements of a slot, from element `offset`.
  struct Binding {
    std::size_t span;
    std::int64_t offset;
    std::int64_t size;
    std::size_t vertex;
    std::uint32_t slot;
    bool reads;
    bool writes;
  };

  /// Elements of a slot that are copied to byte `staged` of slot 0 before a vertex runs, and back if it
  /// writes.
  struct Move {
    std::size_t staged;
    std::int64_t offset;
    std::int64_t stride;
    std::int64_t count;
    std::size_t vertex;
    std::uint32_t slot;
    bool reads;  ///< As the field is declared. An Output is staged in all the same, since it keeps its
                 ///< contents.
    bool writes;
  };

  std::vector<Batch> batches;
  std::vector<Vertex> vertices;
  std::vector<Binding> bindings;
  std::vector<Move> moves;  ///< Sorted by vertex.
  /// The start of slot 0, before its spans are filled in.
  std::vector<std::byte> image;
};

}  // namespace plait::ir
