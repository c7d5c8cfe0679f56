// Lengths themselves: reading and setting them, and having them as tensors.
#include "graph/lengths/lengths.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/shape.hpp"
#include "graph/front_end.hpp"
#include "graph/state.hpp"
#include "ops/elementwise.hpp"
#include "ops/lengths.hpp"

namespace plait::graph {
namespace {

using ops::Function;

Tensor number_beside(const Tensor& other, std::int64_t number) {
  return constant_beside(other, Array::from<std::int64_t>({}, {number}));
}

Tensor deferred(Function function, const Tensor& a, const Tensor& b) {
  return add_computed(Source::Kind::deferred, std::make_shared<ops::Elementwise>(function, DType::int64),
                      {a, b});
}

// NOLINTBEGIN(misc-no-recursion): an Atom holds only earlier ones
Tensor compute_atom(const Tensor& other, const Atom& atom) {
  if (atom.kind != Atom::Kind::quotient) {
    return deferred(atom.kind == Atom::Kind::minimum ? Function::minimum : Function::maximum,
                    scalar_beside(other, atom.first), scalar_beside(other, atom.second));
  }
  // Division truncates, so the dividend is first made positive.
  const auto shift = static_cast<std::int64_t>(std::clamp(-atom.range.low, 0.0, 0x1p48));
  const Tensor quotient = deferred(Function::div, scalar_beside(other, atom.first + shift * atom.second),
                                   scalar_beside(other, atom.second));
  return shift == 0 ? quotient : deferred(Function::sub, quotient, number_beside(other, shift));
}

Tensor compute(const Tensor& other, const Extent& extent) {
  if (const Atom& atom = *extent.terms()[0].factors[0]; extent == Extent(atom))
    return compute_atom(other, atom);
  std::optional<Tensor> sum;
  if (extent.constant() != 0) sum = number_beside(other, extent.constant());
  for (const auto& [factors, coefficient] : extent.terms()) {
    std::optional<Tensor> term;
    if (coefficient != 1) term = number_beside(other, coefficient);
    for (const Atom* atom : factors) {
      const Tensor factor = scalar_beside(other, Extent(*atom));
      term = term ? deferred(Function::mul, *term, factor) : factor;
    }
    sum = sum ? deferred(Function::add, *sum, term.value()) : term;
  }
  return sum.value();
}

/// The last result that a deferred scalar is computed from, or null if it needs only inputs.
Source* last_result_behind(const Source& source) {
  Source* last = nullptr;
  for (const View& operand : source.operands) {
    Source* own =
        operand.source->kind == Source::Kind::result ? operand.source : last_result_behind(*operand.source);
    if (own != nullptr && (last == nullptr || own->number > last->number)) last = own;
  }
  return last;
}

}  // namespace

Tensor scalar_beside(const Tensor& other, const Extent& extent) {
  if (extent.is_fixed()) return number_beside(other, extent.constant());
  const std::shared_ptr<State>& state = Access::state(other);
  if (const auto known = state->scalars.find(extent); known != state->scalars.end())
    return Access::tensor(state, known->second);
  Tensor scalar = compute(other, extent);
  Source* source = Access::view(scalar).source;
  state->scalars.emplace(extent, Access::view(scalar));
  state->early_scalars.emplace(last_result_behind(*source), source);
  return scalar;
}
// NOLINTEND(misc-no-recursion)

Symbols& symbols_of(const Graph& graph) { return *Access::state(graph)->symbols; }
std::shared_ptr<const Symbols> share_symbols(const Graph& graph) { return Access::state(graph)->symbols; }

Extent add_symbol(const Tensor& scalar, std::int64_t hint, Interval range) {
  State& state = *Access::state(scalar);
  return state.scalars.emplace(state.symbols->add_symbol(hint, range), Access::view(scalar)).first->first;
}

Extent add_length(const Tensor& scalar, std::int64_t capacity) {
  if (capacity == 0) return 0;
  State& state = *Access::state(scalar);
  return state.scalars.emplace(state.symbols->add_data(capacity), Access::view(scalar)).first->first;
}

bool has_lengths(const Tensor& x) { return !Access::view(x).extents.empty(); }

Extents extents_of(const Tensor& x) {
  return has_lengths(x) ? Access::view(x).extents : to_extents(x.shape());
}

Extent extent_of(const Tensor& x, int axis) {
  return has_lengths(x) ? Access::view(x).extents[normalize_axis(axis, x.rank())] : x.dim(axis);
}

bool is_same_view(const Tensor& a, const Tensor& b) {
  const View& first = Access::view(a);
  const View& second = Access::view(b);
  return first.source == second.source && first.layout == second.layout && first.extents == second.extents;
}

void expect_fixed(const Tensor& x, std::string_view reason) {
  for (const Extent& extent : Access::view(x).extents) expect_fixed(extent, reason);
}

Tensor with_extents(const Tensor& x, const Extents& extents) {
  View view{Access::view(x).source, Access::view(x).layout, extents};
  for (int axis = 0; axis < x.rank(); ++axis) {
    std::int64_t& capacity = view.layout.shape[axis];
    if (capacity == 0) view.extents[axis] = 0;
    if (view.extents[axis].is_fixed()) {
      capacity = std::clamp<std::int64_t>(view.extents[axis].constant(), 0, capacity);
      view.extents[axis] = capacity;
    } else if (capacity == 1) {
      // Everything takes an extent of 1 for no axis at all, so the one element is repeated.
      capacity = 2;
      view.layout.strides[axis] = 0;
    }
  }
  if (std::ranges::all_of(view.extents, &Extent::is_fixed)) view.extents.clear();
  return Access::tensor(Access::state(x), std::move(view));
}

Tensor with_extent(const Tensor& x, int axis, const Extent& extent) {
  Extents extents = extents_of(x);
  extents[axis] = extent;
  return with_extents(x, extents);
}

Tensor masked(const Tensor& x, int axis, std::optional<double> fill) {
  Extents extents = extents_of(x);
  if (extents[axis].is_fixed()) return x;
  if (x.size() == 0) return with_extent(x, axis, x.dim(axis));
  const Tensor length = scalar_beside(x, std::exchange(extents[axis], x.dim(axis)));
  // What is broadcast is masked only once.
  Extents once = extents;
  for (int other = 0; other < x.rank(); ++other) {
    if (other != axis && x.dim(other) > 1 && Access::view(x).layout.strides[other] == 0) once[other] = 1;
  }
  const Tensor result = add_computed(Source::Kind::deferred, std::make_shared<ops::Mask>(axis, fill),
                                     {with_extents(x, once), length});
  return with_extents(result.broadcast_to(x.shape()), extents);
}

Tensor at_capacity(const Tensor& x, std::optional<double> fill) {
  Tensor result = x;
  for (int axis = 0; has_lengths(result); ++axis) result = masked(result, axis, fill);
  return result;
}

Extents follow_lengths(const ir::Op* op, std::vector<Tensor>& operands) {
  using Kind = ir::Reach::Kind;
  std::vector<ir::Type> types;
  types.reserve(operands.size());
  for (const Tensor& operand : operands) types.push_back({operand.dtype(), operand.shape()});
  Extents lengths;
  for (std::size_t slot = 0; slot < operands.size(); ++slot) {
    const Extents extents = Access::view(operands[slot]).extents;
    for (int axis = 0; axis < std::ssize(extents); ++axis) {
      if (extents[axis].is_fixed()) continue;
      const ir::Reach reach = op != nullptr ? op->reach(types, slot, axis) : ir::Reach::aligned(axis);
      if (reach.kind == Kind::whole)
        give_up(extents[axis], fmt::format("{} needs all of axis {}", op->name(), axis));
      if (reach.kind == Kind::padded) operands[slot] = masked(operands[slot], axis, reach.fill);
      if (reach.kind == Kind::counted || reach.index < 0) continue;
      lengths.resize(std::max<std::size_t>(lengths.size(), reach.index + 1));
      if (lengths[reach.index].is_fixed()) lengths[reach.index] = extents[axis];
    }
  }
  return lengths;
}

}  // namespace plait::graph
