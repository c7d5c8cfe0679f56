// Tensors with lengths. The shape of such a tensor is its capacity, and its Extents say how much of that
// holds elements. Views and ops carry the lengths along, and mask what must not see past them.
#pragma once

#include <optional>

#include "graph/lengths/extent.hpp"
#include "plait/experimental/ir.hpp"
#include "plait/ops.hpp"

namespace plait::graph {

Symbols& symbols_of(const Graph& graph);
/// The same, for one who outlives the Graph.
std::shared_ptr<const Symbols> share_symbols(const Graph& graph);

bool has_lengths(const Tensor& x);
Extents extents_of(const Tensor& x);
Extent extent_of(const Tensor& x, int axis);
bool is_same_view(const Tensor& a, const Tensor& b);
/// Gives up on each length of `x`.
void expect_fixed(const Tensor& x, std::string_view reason);

/// The front of `x`, whose capacities must hold the extents. Its own lengths are forgotten.
Tensor with_extents(const Tensor& x, const Extents& extents);
Tensor with_extent(const Tensor& x, int axis, const Extent& extent);

// ---- Lengths as tensors

/// A new symbol, whose value the int64 `scalar` will hold.
Extent add_symbol(const Tensor& scalar, std::int64_t hint, Interval range);
/// The length in the int64 `scalar`, the result of an op. It is sure to be from 0 to `capacity`.
Extent add_length(const Tensor& scalar, std::int64_t capacity);
/// The int64 scalar that holds `extent`, in the Graph of `other`.
Tensor scalar_beside(const Tensor& other, const Extent& extent);

// ---- Dropping lengths

/// `x` at its capacity along `axis`, with `fill` past the length. With no fill, anything may be there.
Tensor masked(const Tensor& x, int axis, std::optional<double> fill = {});
/// The same along every axis.
Tensor at_capacity(const Tensor& x, std::optional<double> fill = {});

// ---- Views

/// Gives an axis of `a` and one of `b` the same extent and capacity, unless one `broadcasts` from 1. Returns
/// false if they differ.
bool unify(Tensor& a, int a_axis, Tensor& b, int b_axis, bool broadcasts = false);
/// Unifies the axes that broadcast together, but for the `skipped` last ones.
void unify_all(std::span<Tensor> tensors, int skipped = 0);

/// Broadcasts `x` and `extents` to each other.
Tensor expand(const Tensor& x, const Extents& extents);
Tensor reshape(const Tensor& x, const Extents& extents);
/// `Tensor::reshape`, given the capacities.
Tensor reshape_capacity(const Tensor& x, const Shape& shape);
/// `concat` along an axis where a part has a length.
Tensor append_parts(const std::vector<Tensor>& parts, int axis);
/// `x` with exactly this capacity along `axis`, which must hold its length.
Tensor with_capacity(const Tensor& x, int axis, std::int64_t capacity);
/// The tensor whose elements lie densely at the front of `vector`.
Tensor unpack(const Tensor& vector, const Extents& extents, const Shape& capacities);

/// `op`'s results' lengths, by axis. Masks those of `operands` that need it.
Extents follow_lengths(const ir::Op* op, std::vector<Tensor>& operands);

// ---- Ops that take Extents

/// The int64 numbers from 0 to `count` - 1, in the Graph of `other`.
Tensor iota_beside(Program& program, const Tensor& other, const Extent& count);
/// `count` positions of `axis` from `begin`, `step` apart, which must all be there. `step` may be negative.
Tensor slice(Program& program, const Tensor& x, int axis, const Extent& begin, const Extent& count,
             std::int64_t step = 1);
Tensor reverse(Program& program, const Tensor& x, int axis);
Tensor pad(Program& program, const Tensor& x, const Extents& before, const Extents& after, PadMode mode,
           const Operand& value);
TopK top_k(Program& program, const Tensor& x, const Extent& k, int axis, bool largest);
/// The row-major positions in the capacity of `x` of the elements that are not zero.
Tensor nonzero(Program& program, const Tensor& x);

}  // namespace plait::graph
