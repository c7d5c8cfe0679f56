// Each op checks its operands, appends work to a Program, and returns the result.
#pragma once

#include <concepts>
#include <cstdint>
#include <variant>

#include "plait/export.hpp"
#include "plait/graph.hpp"

namespace plait {

/// A tensor, or a number that takes the type of the tensor beside it.
class Operand {
 public:
  // NOLINTBEGIN(google-explicit-constructor): `add(program, x, 1)` is the point
  Operand(const Tensor& tensor) : value_(tensor) {}
  Operand(std::floating_point auto number) : value_(static_cast<double>(number)) {}
  Operand(std::signed_integral auto number) : value_(static_cast<std::int64_t>(number)) {}
  Operand(std::unsigned_integral auto number) : value_(static_cast<std::uint64_t>(number)) {}
  // NOLINTEND(google-explicit-constructor)

 private:
  friend struct graph::Access;
  std::variant<Tensor, double, std::int64_t, std::uint64_t> value_;
};

// Element-wise ops. Operands have one type and broadcast by NumPy's rules. Integers wrap round; NaN spreads.

PLAIT_API Tensor neg(Program& program, const Tensor& x);
PLAIT_API Tensor abs(Program& program, const Tensor& x);
PLAIT_API Tensor sqrt(Program& program, const Tensor& x);
PLAIT_API Tensor exp(Program& program, const Tensor& x);
PLAIT_API Tensor log(Program& program, const Tensor& x);
PLAIT_API Tensor sin(Program& program, const Tensor& x);
PLAIT_API Tensor cos(Program& program, const Tensor& x);
PLAIT_API Tensor tanh(Program& program, const Tensor& x);
PLAIT_API Tensor erf(Program& program, const Tensor& x);
PLAIT_API Tensor sigmoid(Program& program, const Tensor& x);
PLAIT_API Tensor relu(Program& program, const Tensor& x);
PLAIT_API Tensor floor(Program& program, const Tensor& x);
PLAIT_API Tensor ceil(Program& program, const Tensor& x);
/// Halves go to the even neighbour.
PLAIT_API Tensor round(Program& program, const Tensor& x);

PLAIT_API Tensor add(Program& program, const Operand& a, const Operand& b);
PLAIT_API Tensor sub(Program& program, const Operand& a, const Operand& b);
PLAIT_API Tensor mul(Program& program, const Operand& a, const Operand& b);
/// Integer division truncates towards zero; dividing an integer by zero is an error at run time.
PLAIT_API Tensor div(Program& program, const Operand& a, const Operand& b);
/// The remainder of truncating division, with the sign of `a`.
PLAIT_API Tensor rem(Program& program, const Operand& a, const Operand& b);
PLAIT_API Tensor pow(Program& program, const Operand& a, const Operand& b);
PLAIT_API Tensor minimum(Program& program, const Operand& a, const Operand& b);
PLAIT_API Tensor maximum(Program& program, const Operand& a, const Operand& b);
PLAIT_API Tensor clamp(Program& program, const Tensor& x, const Operand& low, const Operand& high);

PLAIT_API Tensor equal(Program& program, const Operand& a, const Operand& b);
PLAIT_API Tensor less(Program& program, const Operand& a, const Operand& b);
PLAIT_API Tensor less_equal(Program& program, const Operand& a, const Operand& b);
PLAIT_API Tensor logical_not(Program& program, const Tensor& x);
PLAIT_API Tensor logical_and(Program& program, const Tensor& a, const Tensor& b);
PLAIT_API Tensor logical_or(Program& program, const Tensor& a, const Tensor& b);
PLAIT_API Tensor where(Program& program, const Tensor& condition, const Operand& a, const Operand& b);

/// Floats become integers by truncation, saturating at the type's range; NaN becomes 0.
PLAIT_API Tensor cast(Program& program, const Tensor& x, DType dtype);

enum class Reduction : std::uint8_t { sum, mean, product, min, max };

/// Reduces over `axes`, which are dropped from the shape unless `keep_dims` leaves them with extent 1.
PLAIT_API Tensor reduce(Program& program, Reduction reduction, const Tensor& x, const Axes& axes,
                        bool keep_dims = false);

/// The first position of the extreme value along `axis`, as int64. NaN counts as the extreme.
PLAIT_API Tensor argmax(Program& program, const Tensor& x, int axis, bool keep_dims = false);
PLAIT_API Tensor argmin(Program& program, const Tensor& x, int axis, bool keep_dims = false);

PLAIT_API Tensor softmax(Program& program, const Tensor& x, int axis = -1);

/// NumPy's `take`. Negative indices count from the end; one out of range is an error at run time.
PLAIT_API Tensor gather(Program& program, const Tensor& x, const Tensor& indices, int axis = 0);

/// NumPy's `matmul`: vectors, matrices and broadcast batches of them.
PLAIT_API Tensor matmul(Program& program, const Tensor& a, const Tensor& b);

/// How a window slides. Each list has an entry per spatial axis, or is empty for the default.
struct Window {
  Shape strides{};     ///< Default 1.
  Shape dilations{};   ///< Default 1.
  Shape pad_before{};  ///< Default 0.
  Shape pad_after{};   ///< Default 0.
};

/// Cross-correlates x [batch, channels, spatial...] with weights [features, channels / groups, kernel...],
/// over one to three spatial axes. An `add` of a bias that follows is fused into it.
PLAIT_API Tensor conv(Program& program, const Tensor& x, const Tensor& weights, const Window& window = {},
                      std::int64_t groups = 1);

/// Pooling over x [batch, channels, spatial...]. Padding takes no part in the maximum or the average.
PLAIT_API Tensor max_pool(Program& program, const Tensor& x, const Shape& kernel, const Window& window = {});
PLAIT_API Tensor average_pool(Program& program, const Tensor& x, const Shape& kernel,
                              const Window& window = {});

}  // namespace plait
