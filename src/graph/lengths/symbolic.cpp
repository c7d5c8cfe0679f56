#include "graph/lengths/symbolic.hpp"

#include <algorithm>
#include <cmath>

#include "base/limits.hpp"
#include "base/shape.hpp"
#include "graph/budget.hpp"
#include "graph/front_end.hpp"
#include "graph/lengths/lengths.hpp"
#include "graph/state.hpp"
#include "ops/elementwise.hpp"
#include "ops/movement.hpp"

namespace plait::graph {
namespace {

using ops::Function;
using Elements = std::optional<Extents>;

/// The longest lists have two entries for each axis.
constexpr std::int64_t kLongestList = 2 * limits::kRank;

/// Whether `dtype` holds every value of `extent` exactly.
bool holds(DType dtype, const Extent& extent) {
  const auto [low, high] = extent.range();
  return visit_dtype(dtype, [&, low = low, high = high]<class T>() {
    if constexpr (std::is_integral_v<T>) {
      return low >= static_cast<double>(std::numeric_limits<T>::min()) &&
             high <= static_cast<double>(std::numeric_limits<T>::max());
    } else {
      return sizeof(T) >= sizeof(float) && std::max(-low, high) <= 0x1p24;
    }
  });
}

Elements whole_numbers(const Array& array) {
  const Shape numbers = to_vector<std::int64_t>(array);
  const auto is_same = [](double real, std::int64_t number) {
    return real == static_cast<double>(number) && !std::signbit(real) == (number >= 0);
  };
  return std::ranges::equal(to_vector<double>(array), numbers, is_same) ? Elements(to_extents(numbers))
                                                                        : std::nullopt;
}

Elements elements_of(const std::shared_ptr<State>& state, const View& view) {
  if (!view.extents.empty() || view.layout.size() > kLongestList) return std::nullopt;
  if (!view.source->varies) {
    const std::optional<Array> known = work_out_if_light(Access::tensor(state, view));
    return known ? whole_numbers(*known) : std::nullopt;
  }
  const auto found = state->spelled.find(view.source);
  if (found == state->spelled.end() || !found->second) return std::nullopt;
  Extents elements;
  ops::for_each_index(view.layout.shape, [&](const ops::Index& index) {
    elements.push_back(found->second->at(view.layout.at(index)));
  });
  return elements;
}

std::optional<Extent> truth(std::optional<bool> answer) {
  return answer ? std::optional<Extent>(*answer ? 1 : 0) : std::nullopt;
}

std::optional<Extent> apply_function(Function function, DType dtype, const Extent& a, const Extent& b,
                                     const Extent& c) {
  switch (function) {
    case Function::cast:
      if (dtype != DType::boolean) return a;
      if (const std::optional<bool> is_zero = are_equal(a, 0)) return *is_zero ? 0 : 1;
      return std::nullopt;
    case Function::floor:
    case Function::ceil: return a;
    case Function::neg: return 0 - a;
    case Function::add: return a + b;
    case Function::sub: return a - b;
    case Function::mul: return a * b;
    case Function::div:
    case Function::rem: {
      std::optional<Extent> quotient = b.range().low > 0 ? exact_quotient(a, b) : std::nullopt;
      if (!quotient && is_integer(dtype) && b.is_fixed() && b.constant() > 0 && is_at_most(0, a) == true)
        quotient = floor_quotient(a, b.constant());
      return quotient && function == Function::rem ? a - *quotient * b : quotient;
    }
    case Function::minimum: return least(a, b);
    case Function::maximum: return greatest(a, b);
    case Function::equal: return truth(are_equal(a, b));
    case Function::less: return truth(is_at_most(a + 1, b));
    case Function::less_equal: return truth(is_at_most(a, b));
    case Function::logical_not: return 1 - a;
    case Function::logical_and: return a * b;
    case Function::logical_or: return a + b - a * b;
    case Function::where: return a.is_fixed() ? std::optional(a != 0 ? b : c) : std::nullopt;
    default: return std::nullopt;
  }
}

Elements apply_map(Function function, DType dtype, std::span<const Extents> operands) {
  Extents results;
  for (std::size_t i = 0; i < operands[0].size(); ++i) {
    const auto argument = [&](std::size_t slot) { return operands[std::min(slot, operands.size() - 1)][i]; };
    const std::optional<Extent> result =
        apply_function(function, dtype, argument(0), argument(1), argument(2));
    if (!result || !holds(dtype, *result)) return std::nullopt;
    results.push_back(*result);
  }
  return results;
}

Elements apply_reduction(const ops::Reduce& op, DType dtype, const Extents& terms) {
  if (op.kind() >= ops::Reduce::Kind::argmin || terms.empty()) return std::nullopt;
  Elements total = Extents{terms[0]};
  for (std::size_t i = 1; total && i < terms.size(); ++i)
    total = apply_map(ops::combiner_of(op.kind(), dtype), dtype, std::array{*total, Extents{terms[i]}});
  return total;
}

/// Runs a Concat or a Gather on the positions of the elements, to see where they go.
Elements apply_movement(const Source& source, std::span<const Extents> operands) {
  const bool gathers = dynamic_cast<const ops::Gather*>(source.op.get()) != nullptr;
  Extents pool;
  std::vector<Array> arrays;
  std::vector<ir::Layout> layouts;
  for (std::size_t slot = 0; slot < operands.size(); ++slot) {
    Shape numbers;
    for (const Extent& element : operands[slot]) {
      if (gathers && slot == 1 && !element.is_fixed()) return std::nullopt;
      numbers.push_back(gathers && slot == 1 ? element.constant() : std::ssize(pool));
      pool.push_back(element);
    }
    arrays.push_back(Array::from({std::ssize(numbers)}, numbers));
    layouts.push_back(ir::Layout::row_major(source.operands[slot].layout.shape));
  }
  std::vector<ir::HostView> views(arrays.size());
  std::ranges::transform(arrays, layouts, views.begin(), ops::view_of);
  Extents results;
  for (const std::int64_t position : to_vector<std::int64_t>(ops::evaluate(*source.op, views).front()))
    results.push_back(pool[position]);
  return results;
}

Elements evaluate(const std::shared_ptr<State>& state, const Source& source) {
  std::vector<Extents> operands;
  for (const View& view : source.operands) {
    Elements elements = elements_of(state, view);
    if (!elements) return std::nullopt;
    operands.push_back(std::move(*elements));
  }
  const ir::Op* op = source.op.get();
  if (op == nullptr) return operands[0];
  if (const auto* map = dynamic_cast<const ops::Elementwise*>(op); map != nullptr && map->sole_function())
    return apply_map(*map->sole_function(), source.type.dtype, operands);
  if (const auto* reduce = dynamic_cast<const ops::Reduce*>(op);
      reduce != nullptr && element_count(source.type.shape) == 1)
    return apply_reduction(*reduce, source.type.dtype, operands[0]);
  if (dynamic_cast<const ops::Concat*>(op) != nullptr || dynamic_cast<const ops::Gather*>(op) != nullptr)
    return apply_movement(source, operands);
  return std::nullopt;
}

}  // namespace

Tensor spell(const Tensor& other, const Extents& extents) {
  Shape numbers(extents.size());
  std::ranges::transform(extents, numbers.begin(), &Extent::constant);
  if (std::ranges::all_of(extents, &Extent::is_fixed))
    return constant_beside(other, Array::from({std::ssize(numbers)}, numbers));
  const std::shared_ptr<State>& state = Access::state(other);
  if (const auto known = state->spellings.find(extents); known != state->spellings.end())
    return Access::tensor(state, known->second);

  std::vector<Tensor> parts;
  parts.reserve(extents.size());
  for (const Extent& extent : extents) parts.push_back(scalar_beside(other, extent).reshape({1}));
  Tensor list = parts.size() > 1 ? concat(parts, 0) : add_computed(Source::Kind::deferred, nullptr, parts);
  state->spelled[Access::view(list).source] = extents;
  state->spellings.emplace(extents, Access::view(list));
  return list;
}

std::optional<Extents> spelled_by(const Tensor& x) {
  const std::shared_ptr<State>& state = Access::state(x);
  const auto is_done = [&](const Source& source) {
    return !source.varies || source.operands.empty() || source.is_overwritten ||
           element_count(source.type.shape) > kLongestList || state->spelled.contains(&source);
  };
  if (!state->spellings.empty()) {
    visit_operands_first(*Access::view(x).source, is_done,
                         [&](const Source& source) { state->spelled[&source] = evaluate(state, source); });
  }
  return elements_of(state, Access::view(x));
}

Tensor simplified(const Tensor& x) {
  if (Access::state(x)->spellings.empty() || !Access::view(x).source->varies) return x;
  const Elements elements = spelled_by(x);
  if (!elements || !std::ranges::all_of(*elements, &Extent::is_fixed)) return x;
  Shape numbers(elements->size());
  std::ranges::transform(*elements, numbers.begin(), &Extent::constant);
  return constant_beside(x, to_array(x.dtype(), x.shape(), numbers));
}

}  // namespace plait::graph
