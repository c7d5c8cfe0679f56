#include "ops/coupling.hpp"

#include "base/fail.hpp"
#include "base/shape.hpp"

namespace plait::ops {
namespace {

/// One row of a float32 tensor: a vector or a matrix.
class RowOf {
 public:
  RowOf(const HostView& view, std::int64_t row)
      : data_(view.data + view.layout->at(Index{row}) * std::int64_t{sizeof(float)}),
        down_(view.layout->strides[1]),
        across_(view.layout->strides.back()) {}

  float operator()(std::int64_t i, std::int64_t j = 0) const {
    return load<float>(data_, i * down_ + j * across_);
  }
  void set(std::int64_t i, float value) const { store(data_, i * down_, value); }

 private:
  std::byte* data_;
  std::int64_t down_;
  std::int64_t across_;
};

void couple(std::int64_t k, RowOf q, RowOf p, RowOf qp) {
  const auto tolerance = static_cast<float>(CouplePairs::kTolerance / static_cast<double>(k));
  for (std::int64_t i = 0; i < k; ++i) p.set(i, 1 / static_cast<float>(k));
  for (int sweep = 0; sweep < CouplePairs::kMostSweeps; ++sweep) {
    float objective = 0;
    for (std::int64_t i = 0; i < k; ++i) {
      float sum = 0;
      for (std::int64_t j = 0; j < k; ++j) sum += q(i, j) * p(j);
      qp.set(i, sum);
      objective += p(i) * sum;
    }
    bool is_optimal = true;
    for (std::int64_t i = 0; i < k; ++i) is_optimal &= std::abs(qp(i) - objective) < tolerance;
    if (is_optimal) return;

    for (std::int64_t i = 0; i < k; ++i) {
      const float step = (objective - qp(i)) / q(i, i);
      const float scale = 1 / (1 + step);
      objective = (objective + step * (step * q(i, i) + 2 * qp(i))) * scale * scale;
      p.set(i, p(i) + step);
      for (std::int64_t j = 0; j < k; ++j) {
        qp.set(j, (qp(j) + step * q(i, j)) * scale);
        p.set(j, p(j) * scale);
      }
    }
  }
}

}  // namespace

std::vector<Type> CouplePairs::infer(Types operands) const {
  expect_operands(name(), operands, 1);
  const auto& [dtype, shape] = operands[0];
  if (dtype != DType::float32 || shape.size() != 3 || shape[1] != shape[2])
    fail("{} needs float32 [rows, k, k], not {} {}", name(), dtype, shape);
  const Type vectors{dtype, {shape[0], shape[1]}};
  return {vectors, vectors};
}

double CouplePairs::flops(Types operands) const {
  constexpr double kUsualSweeps = 3;
  return 6 * kUsualSweeps * static_cast<double>(element_count(operands[0].shape));
}

void CouplePairs::evaluate(Views operands, Views results) const {
  const Shape& shape = operands[0].layout->shape;
  for (std::int64_t row = 0; row < shape[0]; ++row)
    couple(shape[1], {operands[0], row}, {results[0], row}, {results[1], row});
}

}  // namespace plait::ops
