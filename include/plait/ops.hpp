// Each op checks its operands, appends work to a Program, and returns the result.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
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
PLAIT_API Tensor expm1(Program& program, const Tensor& x);
PLAIT_API Tensor log(Program& program, const Tensor& x);
PLAIT_API Tensor log1p(Program& program, const Tensor& x);
PLAIT_API Tensor sin(Program& program, const Tensor& x);
PLAIT_API Tensor cos(Program& program, const Tensor& x);
PLAIT_API Tensor tan(Program& program, const Tensor& x);
PLAIT_API Tensor asin(Program& program, const Tensor& x);
PLAIT_API Tensor acos(Program& program, const Tensor& x);
PLAIT_API Tensor atan(Program& program, const Tensor& x);
PLAIT_API Tensor sinh(Program& program, const Tensor& x);
PLAIT_API Tensor cosh(Program& program, const Tensor& x);
PLAIT_API Tensor tanh(Program& program, const Tensor& x);
PLAIT_API Tensor asinh(Program& program, const Tensor& x);
PLAIT_API Tensor acosh(Program& program, const Tensor& x);
PLAIT_API Tensor atanh(Program& program, const Tensor& x);
PLAIT_API Tensor erf(Program& program, const Tensor& x);
PLAIT_API Tensor erfc(Program& program, const Tensor& x);
PLAIT_API Tensor sigmoid(Program& program, const Tensor& x);
PLAIT_API Tensor relu(Program& program, const Tensor& x);
PLAIT_API Tensor floor(Program& program, const Tensor& x);
PLAIT_API Tensor ceil(Program& program, const Tensor& x);
/// Rounds to the nearest integer, and ties to the even one.
PLAIT_API Tensor round(Program& program, const Tensor& x);

PLAIT_API Tensor add(Program& program, const Operand& a, const Operand& b);
PLAIT_API Tensor sub(Program& program, const Operand& a, const Operand& b);
PLAIT_API Tensor mul(Program& program, const Operand& a, const Operand& b);
/// Integer division truncates towards zero; dividing an integer by zero is an error at run time.
PLAIT_API Tensor div(Program& program, const Operand& a, const Operand& b);
/// The remainder of truncating division, with the sign of `a`.
PLAIT_API Tensor rem(Program& program, const Operand& a, const Operand& b);
PLAIT_API Tensor pow(Program& program, const Operand& a, const Operand& b);
/// The angle of the point (b, a).
PLAIT_API Tensor atan2(Program& program, const Operand& a, const Operand& b);
PLAIT_API Tensor minimum(Program& program, const Operand& a, const Operand& b);
PLAIT_API Tensor maximum(Program& program, const Operand& a, const Operand& b);
PLAIT_API Tensor clamp(Program& program, const Tensor& x, const Operand& low, const Operand& high);

PLAIT_API Tensor bitwise_and(Program& program, const Operand& a, const Operand& b);
PLAIT_API Tensor bitwise_or(Program& program, const Operand& a, const Operand& b);
PLAIT_API Tensor bitwise_xor(Program& program, const Operand& a, const Operand& b);
// Of unsigned integers. Shifting by the width or more gives 0.
PLAIT_API Tensor shift_left(Program& program, const Operand& a, const Operand& b);
PLAIT_API Tensor shift_right(Program& program, const Operand& a, const Operand& b);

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

/// The running sum or product along `axis`, in the type of `x`.
PLAIT_API Tensor cumsum(Program& program, const Tensor& x, int axis);
PLAIT_API Tensor cumprod(Program& program, const Tensor& x, int axis);

// Sorting. Equal elements keep their order, also when descending, and NaN is larger than any number.

PLAIT_API Tensor sort(Program& program, const Tensor& x, int axis = -1, bool descending = false);
/// The int64 positions along `axis` that would sort `x`.
PLAIT_API Tensor argsort(Program& program, const Tensor& x, int axis = -1, bool descending = false);

struct TopK {
  Tensor values;
  Tensor indices;  ///< The int64 positions of the values along the axis.
};

/// The `k` largest or smallest elements along `axis`, the most extreme first.
PLAIT_API TopK top_k(Program& program, const Tensor& x, std::int64_t k, int axis = -1, bool largest = true);

// Lengths that are known only at run time. The shape of a tensor that has one is its capacity.

/// The first `length` positions of `axis`, where `length` is one integer. More than there are is an error at
/// run time. Tensors can be combined along such an axis if one is cut to the `length_of` the other.
PLAIT_API Tensor head(Program& program, const Tensor& x, int axis, const Tensor& length);
/// The extent of `axis` in a run, as an int64 scalar.
PLAIT_API Tensor length_of(const Tensor& x, int axis);
/// The axes that have a length.
PLAIT_API Axes open_axes(const Tensor& x);
/// A view of `x` with no lengths, and `value` past each.
PLAIT_API Tensor pad_to_capacity(const Tensor& x, double value = 0);

// Indexing. Negative indices count from the end; one out of range is an error at run time.

/// NumPy's `take`: the slices of `x` at `indices` along `axis`.
PLAIT_API Tensor gather(Program& program, const Tensor& x, const Tensor& indices, int axis = 0);

/// A copy of `x` with `updates` put where `gather` would read; they broadcast to the shape that it would
/// return. Where an index repeats, the last update wins. With a `reduction`, each element is instead reduced
/// together with all its updates, in order. The mean of integers is rounded down.
PLAIT_API Tensor scatter(Program& program, const Tensor& x, const Tensor& indices, const Operand& updates,
                         int axis = 0, std::optional<Reduction> reduction = {});

/// NumPy's `take_along_axis`: an element of `x` for each of `indices`, which give its position along `axis`
/// and broadcast with `x` along the other axes.
PLAIT_API Tensor take_along_axis(Program& program, const Tensor& x, const Tensor& indices, int axis);

/// Like `scatter`, but puts `updates` where `take_along_axis` would read.
PLAIT_API Tensor put_along_axis(Program& program, const Tensor& x, const Tensor& indices,
                                const Operand& updates, int axis, std::optional<Reduction> reduction = {});

/// NumPy's modes. The comments show two elements added at each end of `a b c`.
enum class PadMode : std::uint8_t {
  constant,   ///< v v a b c v v, where v is the given value
  edge,       ///< a a a b c c c
  reflect,    ///< c b a b c b a
  wrap,       ///< b c a b c a b
  symmetric,  ///< b a a b c c b
};

/// Adds `before[i]` and `after[i]` elements at the ends of each axis i. `value` is a number or a scalar.
PLAIT_API Tensor pad(Program& program, const Tensor& x, const Shape& before, const Shape& after,
                     PadMode mode = PadMode::constant, const Operand& value = 0);

// Fourier transforms along one axis, of any length, with NumPy's signs and scales. A complex tensor is a real
// one with a last axis of 2, which `axis` does not count.

PLAIT_API Tensor fft(Program& program, const Tensor& x, int axis = -1);
PLAIT_API Tensor ifft(Program& program, const Tensor& x, int axis = -1);
/// The first n / 2 + 1 terms of the transform of a real tensor.
PLAIT_API Tensor rfft(Program& program, const Tensor& x, int axis = -1);
/// The real tensor of that `length` whose `rfft` is `x`.
PLAIT_API Tensor irfft(Program& program, const Tensor& x, std::int64_t length, int axis = -1);

// Products and windows.

/// NumPy's `matmul`: vectors, matrices and broadcast batches of them.
PLAIT_API Tensor matmul(Program& program, const Tensor& a, const Tensor& b);

/// How a window slides. Each list has an entry per spatial axis, or is empty for the default.
struct Window {
  Shape strides{};     ///< The default is 1.
  Shape dilations{};   ///< The default is 1.
  Shape pad_before{};  ///< The default is 0.
  Shape pad_after{};   ///< The default is 0.
};

/// Cross-correlates x [batch, channels, spatial...] with weights [features, channels / groups, kernel...],
/// over one to three spatial axes. An `add` of a bias that follows is fused into it.
PLAIT_API Tensor conv(Program& program, const Tensor& x, const Tensor& weights, const Window& window = {},
                      std::int64_t groups = 1);

/// The transpose of `conv` with the same weights, which are here [channels, features / groups, kernel...].
/// The window's padding is cropped from the result, and `output_padding` lengthens each spatial axis at its
/// end: n positions become (n - 1) * stride + (kernel - 1) * dilation + 1 - pad_before - pad_after +
/// output_padding.
PLAIT_API Tensor conv_transpose(Program& program, const Tensor& x, const Tensor& weights,
                                const Window& window = {}, std::int64_t groups = 1,
                                const Shape& output_padding = {});

/// Pooling over x [batch, channels, spatial...]. Padding takes no part in the maximum or the average.
PLAIT_API Tensor max_pool(Program& program, const Tensor& x, const Shape& kernel, const Window& window = {});
PLAIT_API Tensor average_pool(Program& program, const Tensor& x, const Shape& kernel,
                              const Window& window = {});

}  // namespace plait
