#include "ops/vector_sweep.hpp"

#include <optional>

#include "base/fail.hpp"

namespace plait::ops {

Fields VectorSweep::fields() const {
  Fields fields = product_ != nullptr ? product_->fields() : Fields();
  if (const std::optional<Function> function = expression_.sole_function())
    fields.emplace_back("function", *function);
  std::ranges::move(expression_.fields(), std::back_inserter(fields));
  Fields results;
  for (const auto [value, is_sum] : results_)
    results.emplace_back("", std::pair(is_sum ? "sum" : "store", value));
  fields.emplace_back("results", results);
  return fields;
}

Type VectorSweep::vector_type(Types operands) const {
  return product_ != nullptr ? product_->infer(operands.first(SparseProduct::kOperands))[0] : operands[0];
}

std::vector<Type> VectorSweep::infer(Types operands) const {
  expect_operands(name(), operands, operand_of(expression_.operand_count()));
  const Type vector = vector_type(operands);
  expect_wide_float(name(), vector);
  if (vector.shape.size() != 1 || std::ranges::any_of(operands.subspan(operand_of(first_loaded())),
                                                      [&](const Type& each) { return each != vector; }))
    fail("{} needs vectors of one type and length", name());
  std::vector<Type> types;
  types.reserve(results_.size());
  for (const Result& result : results_) types.push_back(result.is_sum ? Type{vector.dtype, {1}} : vector);
  return types;
}

double VectorSweep::flops(Types operands) const {
  const auto per_element = std::ssize(expression_.nodes()) + std::ranges::count_if(results_, &Result::is_sum);
  return static_cast<double>(per_element * vector_type(operands).shape[0]) +
         (product_ != nullptr ? product_->flops(operands) : 0);
}

bool VectorSweep::can_overwrite(std::size_t operand, std::size_t result) const {
  if (operand < operand_of(first_loaded()) || results_[result].is_sum) return false;
  const int loaded = static_cast<int>(operand - operand_of(first_loaded())) + first_loaded();
  const int node = results_[result].value - expression_.operand_count();
  const auto reads_it = [&](const Elementwise::Node& later) {
    return std::ranges::count(std::span(later.arguments).first(arity(later.function)), loaded) > 0;
  };
  return node >= 0 &&
         std::none_of(expression_.nodes().begin() + node + 1, expression_.nodes().end(), reads_it);
}

void VectorSweep::evaluate(Views operands, Views results) const {
  const DType dtype = operands[0].dtype;
  const std::int64_t length = product_ != nullptr ? product_->pattern()->rows : operands[0].layout->shape[0];
  visit_wide_float(dtype, [&]<class T>() {
    std::array<T, Elementwise::kMaxValues> values{};
    std::array<double, Elementwise::kMaxValues> sums{};
    std::optional<SlicedPattern::Rows> rows;
    for (std::int64_t i = 0; i < length; ++i) {
      if (product_ != nullptr) {
        if (i % SlicedPattern::kBlockRows == 0)
          rows.emplace(*product_->pattern(), i / SlicedPattern::kBlockRows);
        values[0] = static_cast<T>(SparseProduct::element(*rows, operands, i));
      }
      int value = first_loaded();
      for (; value < expression_.operand_count(); ++value)
        values[value] = get<T>(operands[operand_of(value)], {i});
      for (const Elementwise::Node& node : expression_.nodes()) {
        const auto [a, b, c] = node.arguments;
        const std::array<const void*, 3> arguments = {&values[a], &values[b], &values[c]};
        element_loop(node.function, dtype, dtype)(&values[value++], arguments.data(), 1);
      }
      for (std::size_t r = 0; r < results_.size(); ++r) {
        if (results_[r].is_sum) {
          sums[r] += values[results_[r].value];
        } else {
          put<T>(results[r], {i}, values[results_[r].value]);
        }
      }
    }
    for (std::size_t r = 0; r < results_.size(); ++r) {
      if (results_[r].is_sum) put<T>(results[r], {}, sums[r]);
    }
  });
}

}  // namespace plait::ops
