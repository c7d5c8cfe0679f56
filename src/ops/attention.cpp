#include "ops/attention.hpp"

#include "base/fail.hpp"
#include "base/shape.hpp"
#include "ops/lengths.hpp"
#include "ops/product.hpp"

namespace plait::ops {
namespace {

/// The arguments of `adjustment`: `scores`, and as many others as it needs from `next`.
template <class Argument, class Next>
std::array<Argument, 3> arguments_of(const Attention::Adjustment& adjustment, const Argument& scores,
                                     const Next& next) {
  std::array<Argument, 3> arguments{};
  for (int i = 0; i < arity(adjustment.function); ++i) arguments[i] = i == adjustment.slot ? scores : next();
  return arguments;
}

Index with(Index index, int axis, std::int64_t position) {
  index[axis] = position;
  return index;
}

}  // namespace

Fields Attention::fields() const {
  std::vector<std::pair<Function, int>> adjustments;
  adjustments.reserve(form_.adjustments.size());
  for (const auto& [function, slot] : form_.adjustments) adjustments.emplace_back(function, slot);
  return {{"query_scale", form_.query_scale, 1},
          {"key_scale", form_.key_scale, 1},
          {"adjustments", adjustments, {}},
          {"clears_nan", form_.clears_nan},
          {"has_length", form_.has_length}};
}

std::vector<Type> Attention::infer(Types operands) const {
  std::size_t count = kFirstOther;
  for (const Adjustment& adjustment : form_.adjustments) count += adjustment.other_operands();
  expect_operands(name(), operands, count + (form_.has_length ? 1 : 0));
  if (form_.has_length) expect_length(name(), operands.back());
  expect_wide_float(name(), operands[kQueries]);

  const Type scores = MatMul().infer(operands.first(2)).front();
  std::size_t slot = kFirstOther;
  for (const Adjustment& adjustment : form_.adjustments) {
    const auto dtypes = arguments_of(adjustment, scores.dtype, [&] {
      if (operands[slot].shape != scores.shape)
        fail("attention's operand {} must have the shape {}, not {}", slot, scores.shape,
             operands[slot].shape);
      return operands[slot++].dtype;
    });
    if (result_dtype(adjustment.function, std::span(dtypes).first(arity(adjustment.function))) !=
        scores.dtype)
      fail("{} would change the type of attention's scores", to_string(adjustment.function));
  }
  return MatMul().infer(std::array{scores, operands[kValues]});
}

double Attention::flops(Types operands) const {
  const Shape& queries = operands[kQueries].shape;
  const auto scores = static_cast<double>(element_count({queries.begin(), queries.end() - 1})) *
                      static_cast<double>(operands[kKeys].shape.back());
  const std::int64_t products = queries.back() + operands[kValues].shape.back();
  return scores * static_cast<double>(2 * products + 5 + std::ssize(form_.adjustments));
}

Reach Attention::reach(Types operands, std::size_t operand, int axis) const {
  const auto from_end = std::ssize(operands[operand].shape) - axis;
  if (operand <= kKeys && from_end == (operand == kQueries ? 1 : 2)) return {};
  if (operand == kQueries || from_end != (operand == kValues ? 2 : 1)) return Reach::aligned(axis);
  return form_.has_length ? Reach::counted(operands.size() - 1) : Reach();
}

template <class T>
T Attention::score(Views operands, const Index& index) const {
  const ir::Layout& queries = *operands[kQueries].layout;
  const int last = queries.rank() - 1;
  double sum = 0;
  for (std::int64_t k = 0; k < queries.shape.back(); ++k) {
    sum += get<T>(operands[kQueries], with(index, last, k)) * form_.query_scale *
           (get<T>(operands[kKeys], with(index, last - 1, k)) * form_.key_scale);
  }
  auto value = static_cast<T>(sum);
  std::size_t slot = kFirstOther;
  for (const Adjustment& adjustment : form_.adjustments) {
    const auto arguments = arguments_of<const void*>(adjustment, &value, [&]() -> const void* {
      const HostView& other = operands[slot++];
      return other.data + other.layout->at(index) * size_of(other.dtype);
    });
    element_loop(adjustment.function, dtype_of<T>(), dtype_of<T>())(&value, arguments.data(), 1);
  }
  return value;
}

void Attention::evaluate(Views operands, Views results) const {
  const int last = results[0].layout->rank() - 1;
  const std::int64_t capacity = operands[kKeys].layout->shape.back();
  const std::int64_t keys = form_.has_length ? length_in(operands.back(), capacity) : capacity;
  visit_wide_float(results[0].dtype, [&]<class T>() {
    // With nowhere to keep a row of scores, each is computed as often as it is needed.
    for_each_line(results[0].layout->shape, last, [&](Index index) {
      const auto score_of = [&](std::int64_t key) -> double {
        return score<T>(operands, with(index, last, key));
      };
      double peak = -HUGE_VAL;
      double total = 0;
      for (std::int64_t key = 0; key < keys; ++key) peak = maximum(peak, score_of(key));
      for (std::int64_t key = 0; key < keys; ++key) total += std::exp(score_of(key) - peak);
      for (; index[last] < results[0].layout->shape.back(); ++index[last]) {
        double sum = 0;
        for (std::int64_t key = 0; key < keys; ++key) {
          const double weight = std::exp(score_of(key) - peak) / total;
          sum += (form_.clears_nan && is_nan(weight) ? 0 : weight) *
                 get<T>(operands[kValues], with(index, last - 1, key));
        }
        put<T>(results[0], index, sum);
      }
    });
  });
}

void Attention::decompose(const Primitives& p, std::span<ir::Object* const> operands) const {
  const auto scaled = [&](std::size_t slot, double scale) {
    return scale == 1 ? operands[slot] : &p.map(Function::mul, *operands[slot], scale);
  };
  const auto matmul = std::make_shared<MatMul>();
  ir::Object* scores =
      &p.apply(matmul, {scaled(kQueries, form_.query_scale), scaled(kKeys, form_.key_scale)});
  std::size_t slot = kFirstOther;
  for (const Adjustment& adjustment : form_.adjustments) {
    const auto arguments = arguments_of(adjustment, scores, [&] { return operands[slot++]; });
    scores = &p.map(adjustment.function, {arguments.begin(), arguments.begin() + arity(adjustment.function)});
  }
  const int last = scores->layout().rank() - 1;
  const auto masked = [&](ir::Object* x, int axis, double fill) {
    return form_.has_length ? &p.apply(std::make_shared<Mask>(axis, fill), {x, operands.back()}) : x;
  };
  ir::Object* weights = &p.softmax(*masked(scores, last, -HUGE_VAL), last);
  if (form_.clears_nan) {
    ir::Object& is_number = p.map(Function::equal, {weights, weights});
    weights = &p.map(Function::where, {&is_number, weights, &p.constant(weights->dtype(), 0)});
  }
  p.apply(matmul, {masked(weights, last, 0), masked(operands[kValues], last - 1, 0)});
}

}  // namespace plait::ops
