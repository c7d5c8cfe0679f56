#include "ops/product.hpp"

#include "base/fail.hpp"
#include "base/shape.hpp"
#include "ops/function.hpp"
#include "ops/half_product.hpp"

namespace plait::ops {

Fields Product::fields() const {
  Fields fields = {{"scale", epilogue_.scale},
                   {"bias", epilogue_.bias},
                   {"residual", epilogue_.residual},
                   {"clamp", std::pair(epilogue_.low, epilogue_.high), {-HUGE_VAL, HUGE_VAL}}};
  if (const auto& last = epilogue_.requantization)
    fields.emplace_back("requantization", std::tuple(last->step, last->zero, last->dtype));
  if (const auto& sum = epilogue_.sum) {
    fields.emplace_back("sum", std::tuple(sum->own_scale, sum->residual_scale, sum->residual_zero, sum->low,
                                          sum->high, sum->result.step, sum->result.zero, sum->result.dtype));
  }
  if (const auto& map = epilogue_.activation) {
    if (map->sole_function()) {
      fields.emplace_back("activation", map->name());
    } else {
      fields.emplace_back("activation", map->fields());
    }
  }
  return fields;
}

void Product::check_operands(Types operands) const {
  expect_operands(name(), operands, epilogue_.operand_count());
  expect_same_dtype(name(), operands);
  if (operands.size() > 2 || epilogue_.clamps() || epilogue_.activation)
    expect_wide_float(name() + " with an epilogue", operands[0]);
}

void Product::check_epilogue(Types operands, const Shape& result) const {
  const Shape features = {result[feature_axis(static_cast<int>(result.size()))]};
  for (std::size_t slot = epilogue_.scale_slot; slot < operands.size(); ++slot) {
    const Shape& expected = slot < epilogue_.residual_slot() ? features : result;
    if (operands[slot].shape != expected) {
      fail("{}'s operand {} must have the shape {}, not {}", name(), slot, expected, operands[slot].shape);
    }
  }
}

double Product::finish(double product, Views operands, int rank, const Index& index) const {
  const auto element = [&](std::size_t slot, const Index& at) {
    return load_as<double>(operands[slot].dtype, operands[slot].data, operands[slot].layout->at(at));
  };
  const Index feature = {index[feature_axis(rank)]};
  if (epilogue_.scale) product *= element(epilogue_.scale_slot, feature);
  if (epilogue_.bias) product += element(epilogue_.bias_slot(), feature);
  if (epilogue_.residual && !epilogue_.sum) product += element(epilogue_.residual_slot(), index);
  product = minimum(maximum(product, epilogue_.low), epilogue_.high);
  if (const auto& rounding = epilogue_.requantization) {
    const double steps = rounding->steps_of(product);
    const auto& sum = epilogue_.sum;
    if (!sum) return steps + rounding->zero;
    double total = steps * sum->own_scale;
    if (epilogue_.residual)
      total += (element(epilogue_.residual_slot(), index) - sum->residual_zero) * sum->residual_scale;
    return sum->result.steps_of(std::clamp(total, sum->low, sum->high)) + sum->result.zero;
  }
  if (!epilogue_.activation) return product;

  return visit_wide_float(
      operands[0].dtype == DType::float64 ? DType::float64 : DType::float32, [&]<class T>() -> double {
        const ir::Layout scalar{};
        auto value = static_cast<T>(product);
        std::array<HostView, Elementwise::kMaxTensors> arguments{};
        arguments[0] = {dtype_of<T>(), reinterpret_cast<std::byte*>(&value), &scalar};
        std::size_t count = 1;
        for (const HostView& other :
             operands.subspan(epilogue_.activation_slot()).first(epilogue_.activation->argument_count() - 1))
          arguments.at(count++) = {other.dtype, other.data + other.layout->at(index) * sizeof(T), &scalar};
        epilogue_.activation->evaluate(std::span(arguments).first(count), std::span(arguments).first(1));
        return value;
      });
}

std::shared_ptr<const Product> MatMul::with(const Epilogue& epilogue) const {
  return std::make_shared<MatMul>(epilogue);
}

std::vector<Type> MatMul::infer(Types operands) const {
  check_operands(operands);
  if (epilogue().scale) fail("matmul takes no scale");
  if (operands[0].dtype == DType::boolean) fail("matmul does not take bool");
  const Shape& a = operands[0].shape;
  const Shape& b = operands[1].shape;
  if (a.size() < 2 || a.size() != b.size() || !std::equal(a.begin(), a.end() - 2, b.begin()) ||
      a.back() != b[b.size() - 2]) {
    fail("matmul needs [batch..., m, k] and [batch..., k, n], not {} and {}", a, b);
  }
  Type result = operands[0];
  result.shape.back() = b.back();
  check_epilogue(operands, result.shape);
  return {result};
}

double MatMul::flops(Types operands) const {
  return 2 * static_cast<double>(element_count(operands[0].shape)) *
         static_cast<double>(operands[1].shape.back());
}

Reach MatMul::reach(Types operands, std::size_t operand, int axis) const {
  if (operand > 1) return reach_of_epilogue(operand, axis);
  const auto depth = std::ssize(operands[operand].shape) - (operand == 0 ? 1 : 2);
  return axis == depth ? Reach::padded(0) : Reach::aligned(axis);
}

void MatMul::evaluate(Views operands, Views results) const {
  visit_dtype(results[0].dtype, [&]<class T>() {
    for_each_index(results[0].layout->shape, [&](const Index& index) {
      Accumulator<T> sum = 0;
      for_each_term(operands, index, [&](std::int64_t left, std::int64_t right) {
        sum += convert<Accumulator<T>>(load<T>(operands[0].data, left)) *
               convert<Accumulator<T>>(load<T>(operands[1].data, right));
      });
      if constexpr (FloatElement<T>) sum = finish(sum, operands, results[0].layout->rank(), index);
      put<T>(results[0], index, sum);
    });
  });
}

std::vector<Type> HalfMatMul::infer(Types operands) const {
  expect_operands(name(), operands, epilogue().operand_count());
  std::vector<Type> wide(operands.begin(), operands.end());
  for (Type& factor : std::span(wide).first(2)) {
    if (factor.dtype != DType::float16) fail("{} needs float16 factors, not {}", name(), factor.dtype);
    factor.dtype = DType::float32;
  }
  return MatMul(epilogue()).infer(wide);
}

void HalfMatMul::evaluate(Views operands, Views results) const {
  for_each_index(results[0].layout->shape, [&](const Index& index) {
    double sum = 0;
    MatMul::for_each_term(operands, index, [&](std::int64_t left, std::int64_t right) {
      sum += load_as<double>(DType::float16, operands[0].data, left) *
             load_as<double>(DType::float16, operands[1].data, right);
    });
    put<float>(results[0], index, finish(sum, operands, results[0].layout->rank(), index));
  });
}

}  // namespace plait::ops
