#include "sparse/matrix/operand.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "graph/front_end.hpp"
#include "ops/sparse.hpp"
#include "runtime/mirror.hpp"

namespace plait::sparse {
namespace {

using ops::SlicedPattern;

/// Where coefficients are constant, as in many a grid, a few slices hold all the values that there are.
Array find_repeats(const Packed& matrix) {
  /// By their hashes. So many slices of a short stencil fit in the second-level cache.
  std::vector<std::span<const std::byte>> recent(512);
  const auto* slots = static_cast<const std::byte*>(matrix.slots.data());
  const std::size_t step_bytes = SlicedPattern::kLanes * size_of(matrix.dtype());
  Array repeats = Array::uninitialized(DType::int32, {std::ssize(matrix.pattern->slices)});
  auto* repeat = repeats.mutable_values<std::int32_t>().data();
  for (const SlicedPattern::Slice& slice : matrix.pattern->slices) {
    const std::span own(slots, slice.steps * step_bytes);
    std::span<const std::byte>& earlier = recent[XXH3_64bits(own.data(), own.size()) % recent.size()];
    if (own.empty() || earlier.size() != own.size() || std::memcmp(earlier.data(), slots, own.size()) != 0 ||
        !std::in_range<std::int32_t>((slots - earlier.data()) / step_bytes))
      earlier = own;
    *repeat++ = static_cast<std::int32_t>((slots - earlier.data()) / step_bytes);
    slots += own.size();
  }
  return repeats;
}

/// Positions in CSR order. Padding has the one after the last.
template <class Position>
Array entries_by_slot(const SlicedPattern& pattern) {
  Array table = Array::uninitialized(dtype_of<Position>(), {pattern.slot_count()});
  const std::span entries = table.mutable_values<Position>();
  std::ranges::fill(entries, static_cast<Position>(pattern.entries));
  Position entry = 0;
  pattern.for_each_entry([&](auto /*row*/, auto /*column*/, std::int64_t slot) { entries[slot] = entry++; });
  return table;
}

std::string repeats_of(const std::string& name) { return name + " repeats"; }

}  // namespace

DeviceMatrix::DeviceMatrix(const Packed& matrix)
    : Packed{matrix.pattern, runtime::mirrored(matrix.slots)},
      repeats(runtime::mirrored(find_repeats(matrix))) {}

Tensor GraphMatrix::operator()(Program& program, const Tensor& x) const {
  return graph::apply(program, std::make_shared<ops::SparseProduct>(pattern), {slots, x, repeats});
}

GraphMatrix as_constant(Graph& graph, const DeviceMatrix& matrix) {
  return {matrix.pattern, graph.constant(matrix.slots), graph.constant(matrix.repeats)};
}

GraphMatrix as_input(Graph& graph, const std::string& name, const DeviceMatrix& matrix) {
  return {matrix.pattern, graph.input(name, matrix.dtype(), matrix.slots.shape()),
          graph.input(repeats_of(name), DType::int32, matrix.repeats.shape())};
}

GraphMatrix from_values(Graph& graph, Program& program, const std::shared_ptr<const SlicedPattern>& pattern,
                        const Tensor& values) {
  const bool is_long = !std::in_range<std::int32_t>(pattern->entries);
  const Tensor sources = graph.constant(is_long ? entries_by_slot<std::int64_t>(*pattern)
                                                : entries_by_slot<std::int32_t>(*pattern));
  const Tensor padded = concat({values, graph.constant(Array::zeros(values.dtype(), {1}))}, 0);
  return {pattern, gather(program, padded, sources),
          graph.constant(Array::zeros(DType::int32, {std::ssize(pattern->slices)}))};
}

void lend(Engine& engine, const std::string& name, const Array& array) {
  engine.bind_input(name, runtime::lent(array));
}

void lend(Engine& engine, const std::string& name, const DeviceMatrix& matrix) {
  lend(engine, name, matrix.slots);
  lend(engine, repeats_of(name), matrix.repeats);
}

}  // namespace plait::sparse
