// Arithmetic, loops and branches that write a Program, so that a formula can be set down as it is on paper.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "plait/export.hpp"
#include "plait/plait.hpp"

namespace plait {

class Value;

/// Knows which Program is being written: at first the given one, and a loop's body while that is. It must
/// outlive its Values, and the Graph and the Program must outlive it.
class PLAIT_API Script {
 public:
  /// Is called once, to write the statements of a loop or a branch.
  using Body = std::function<void()>;

  Script(Graph& graph, Program& program) : graph_(&graph), program_(&program) {}
  Script(const Script&) = delete;
  Script& operator=(const Script&) = delete;
  virtual ~Script() = default;

  Graph& graph() const { return *graph_; }
  Program& program() const { return *program_; }
  /// So a Script can be given to whatever takes a Program, as in `send(script, x, "results")`.
  operator Program&() const { return *program_; }  // NOLINT(google-explicit-constructor)

  Value input(const std::string& name, DType dtype, const Shape& shape);
  Value constant(const Array& value);

  // A condition is one element of any type, and is true unless it is zero.

  void repeat(std::int64_t count, const Body& body);
  /// `condition` is computed before each turn, and after the last.
  void repeat_while(const std::function<Value()>& condition, const Body& body);
  void if_else(const Value& condition, const Body& if_true, const Body& if_false = {});
  /// Runs the case whose key equals `selector`, which is one integer, or else `otherwise`.
  void switch_on(const Value& selector, const std::map<std::int64_t, Body>& cases,
                 const Body& otherwise = {});

  /// All that `body` writes, as a Program of its own.
  Program record(const Body& body);

  /// A function of Values as one that appends to any Program that it is given, such as a `sparse::Operator`.
  std::function<Tensor(Program&, const Tensor&)> as_callback(std::function<Value(const Value&)> function);

 private:
  friend class Value;
  class Redirection;

  Graph* graph_;
  Program* program_;
  int depth_ = 0;  // of loops and branches
};

/// A Value, or a number that takes the type of the Value beside it.
class ValueLike {
 public:
  // NOLINTBEGIN(google-explicit-constructor): `2 * x` is the point
  ValueLike(const Value& value);
  template <class Number>
    requires std::is_arithmetic_v<Number>
  ValueLike(Number number) : operand_(number) {}
  // NOLINTEND(google-explicit-constructor)

  /// Null for a number.
  Script* script() const { return script_; }
  const Operand& operand() const { return operand_; }

 private:
  Script* script_ = nullptr;
  Operand operand_;
};

/// A tensor with operators, each of which appends an op of <plait/ops.hpp>. A view of a Variable changes with
/// that.
class PLAIT_API Value {
 public:
  Value(Script& script, Tensor tensor)
      : script_(&script), tensor_(std::move(tensor)), depth_(script.depth_) {}
  Value(const Value& other) : Value(*other.script_, other.tensor_) {}
  ~Value() = default;

  /// Gives the name to another tensor, and appends nothing. So it is refused in a loop or a branch that the
  /// name was not made in: that takes a Variable.
  Value& operator=(const Value& other) &;
  // NOLINTBEGIN(*-unconventional-assign-operator, *-unhandled-self-assignment)
  /// Writes to a view that has no name, as in `x[0] = 1`.
  void operator=(const Value& value) const&& { assign(value); }
  void operator=(const ValueLike& value) const&& { assign(value); }
  // NOLINTEND(*-unconventional-assign-operator, *-unhandled-self-assignment)
  /// Appends a copy into this, which must view a Variable. `value` is broadcast, and may overlap it.
  void assign(const ValueLike& value) const;

  Script& script() const { return *script_; }
  Program& program() const { return script_->program(); }
  const Tensor& tensor() const { return tensor_; }
  operator const Tensor&() const { return tensor_; }  // NOLINT(google-explicit-constructor)
  /// Another tensor, in the same Script.
  Value with(Tensor tensor) const { return {*script_, std::move(tensor)}; }
  /// A scalar of the same type.
  Value number(double value) const;

  DType dtype() const { return tensor_.dtype(); }
  const Shape& shape() const { return tensor_.shape(); }
  int rank() const { return tensor_.rank(); }
  std::int64_t dim(int axis) const { return tensor_.dim(axis); }
  std::int64_t size() const { return tensor_.size(); }

  // Views, as a Tensor has them.

  Value operator[](std::int64_t index) const { return with(tensor_[index]); }
  Value slice(int axis, std::int64_t begin, std::int64_t end, std::int64_t step = 1) const {
    return with(tensor_.slice(axis, begin, end, step));
  }
  /// The first `count` positions of the first axis, or of the first two.
  Value head(std::int64_t count) const { return slice(0, 0, count); }
  Value corner(std::int64_t count) const { return head(count).slice(1, 0, count); }
  Value flatten() const { return with(tensor_.flatten()); }
  Value reshape(Shape shape) const { return with(tensor_.reshape(std::move(shape))); }
  Value permute(const Axes& order) const { return with(tensor_.permute(order)); }
  Value transposed(int first = -2, int second = -1) const { return with(tensor_.transpose(first, second)); }
  Value flip(int axis) const { return with(tensor_.flip(axis)); }
  Value broadcast_to(const Shape& shape) const { return with(tensor_.broadcast_to(shape)); }

  // Reductions over `axes`, or over all axes if none are named.

  Value sum(const Axes& axes = {}, bool keep_dims = false) const;
  Value mean(const Axes& axes = {}, bool keep_dims = false) const;
  Value product(const Axes& axes = {}, bool keep_dims = false) const;
  Value min(const Axes& axes = {}, bool keep_dims = false) const;
  Value max(const Axes& axes = {}, bool keep_dims = false) const;
  Value any(const Axes& axes = {}, bool keep_dims = false) const;
  Value all(const Axes& axes = {}, bool keep_dims = false) const;
  Value argmin(int axis, bool keep_dims = false) const;
  Value argmax(int axis, bool keep_dims = false) const;

 private:
  Script* script_;
  Tensor tensor_;
  int depth_;  // the Script's, when the name was made
};

inline ValueLike::ValueLike(const Value& value) : script_(&value.script()), operand_(value.tensor()) {}

/// Storage that an assignment writes to: what a loop carries from turn to turn, or a branch leaves behind.
class PLAIT_API Variable : public Value {
 public:
  /// Holds whatever the last run left, and zeros at first. It is spread over the tiles of the `model` device.
  Variable(Script& script, DType dtype, const Shape& shape, const std::string& name = {});
  /// Starts, in each run, as `first`.
  explicit Variable(const Value& first) : Variable(first.script(), first.dtype(), first.shape()) {
    assign(first);
  }
  /// A copy is another Variable, so lambdas should capture by reference.
  Variable(const Variable& first) : Variable(static_cast<const Value&>(first)) {}
  ~Variable() = default;

  // NOLINTBEGIN(*-shadowing-base-method, *-unhandled-self-assignment, *-unconventional-assign-operator)
  Variable& operator=(const ValueLike& value) {
    assign(value);
    return *this;
  }
  Variable& operator=(const Variable& value) { return *this = ValueLike(value); }
  // NOLINTEND(*-shadowing-base-method, *-unhandled-self-assignment, *-unconventional-assign-operator)
};

// Operands have one type and broadcast. Integer division and `%` are those of C++.

PLAIT_API Value operator-(const Value& x);
PLAIT_API Value operator+(const ValueLike& a, const ValueLike& b);
PLAIT_API Value operator-(const ValueLike& a, const ValueLike& b);
PLAIT_API Value operator*(const ValueLike& a, const ValueLike& b);
PLAIT_API Value operator/(const ValueLike& a, const ValueLike& b);
PLAIT_API Value operator%(const ValueLike& a, const ValueLike& b);

PLAIT_API Value operator==(const ValueLike& a, const ValueLike& b);
PLAIT_API Value operator!=(const ValueLike& a, const ValueLike& b);
PLAIT_API Value operator<(const ValueLike& a, const ValueLike& b);
PLAIT_API Value operator<=(const ValueLike& a, const ValueLike& b);
PLAIT_API Value operator>(const ValueLike& a, const ValueLike& b);
PLAIT_API Value operator>=(const ValueLike& a, const ValueLike& b);

// Of bools. Both sides are always computed.
PLAIT_API Value operator!(const Value& x);
PLAIT_API Value operator&&(const Value& a, const Value& b);
PLAIT_API Value operator||(const Value& a, const Value& b);

// Of bools or integers; shifts take unsigned integers.
PLAIT_API Value operator~(const Value& x);
PLAIT_API Value operator&(const ValueLike& a, const ValueLike& b);
PLAIT_API Value operator|(const ValueLike& a, const ValueLike& b);
PLAIT_API Value operator^(const ValueLike& a, const ValueLike& b);
PLAIT_API Value operator<<(const ValueLike& a, const ValueLike& b);
PLAIT_API Value operator>>(const ValueLike& a, const ValueLike& b);

/// What `a += b` and its like take on the left. They are `a = a + b`, so they write a Variable or a view that
/// has no name.
template <class T>
concept AssignableValue =
    std::is_base_of_v<Value, std::remove_reference_t<T>> && !std::is_const_v<std::remove_reference_t<T>>;

// clang-format off
template <AssignableValue T> void operator+=(T&& a, const ValueLike& b) { std::forward<T>(a) = a + b; }
template <AssignableValue T> void operator-=(T&& a, const ValueLike& b) { std::forward<T>(a) = a - b; }
template <AssignableValue T> void operator*=(T&& a, const ValueLike& b) { std::forward<T>(a) = a * b; }
template <AssignableValue T> void operator/=(T&& a, const ValueLike& b) { std::forward<T>(a) = a / b; }
template <AssignableValue T> void operator%=(T&& a, const ValueLike& b) { std::forward<T>(a) = a % b; }
template <AssignableValue T> void operator&=(T&& a, const ValueLike& b) { std::forward<T>(a) = a & b; }
template <AssignableValue T> void operator|=(T&& a, const ValueLike& b) { std::forward<T>(a) = a | b; }
template <AssignableValue T> void operator^=(T&& a, const ValueLike& b) { std::forward<T>(a) = a ^ b; }
template <AssignableValue T> void operator<<=(T&& a, const ValueLike& b) { std::forward<T>(a) = a << b; }
template <AssignableValue T> void operator>>=(T&& a, const ValueLike& b) { std::forward<T>(a) = a >> b; }
// clang-format on

// The ops of <plait/ops.hpp>. For any other, write `x.with(sort(script, x))`.

PLAIT_API Value abs(const Value& x);
PLAIT_API Value sqrt(const Value& x);
PLAIT_API Value exp(const Value& x);
PLAIT_API Value expm1(const Value& x);
PLAIT_API Value log(const Value& x);
PLAIT_API Value log1p(const Value& x);
PLAIT_API Value sin(const Value& x);
PLAIT_API Value cos(const Value& x);
PLAIT_API Value tan(const Value& x);
PLAIT_API Value asin(const Value& x);
PLAIT_API Value acos(const Value& x);
PLAIT_API Value atan(const Value& x);
PLAIT_API Value sinh(const Value& x);
PLAIT_API Value cosh(const Value& x);
PLAIT_API Value tanh(const Value& x);
PLAIT_API Value asinh(const Value& x);
PLAIT_API Value acosh(const Value& x);
PLAIT_API Value atanh(const Value& x);
PLAIT_API Value erf(const Value& x);
PLAIT_API Value erfc(const Value& x);
PLAIT_API Value sigmoid(const Value& x);
PLAIT_API Value relu(const Value& x);
PLAIT_API Value floor(const Value& x);
PLAIT_API Value ceil(const Value& x);
PLAIT_API Value round(const Value& x);

PLAIT_API Value pow(const ValueLike& a, const ValueLike& b);
PLAIT_API Value atan2(const ValueLike& a, const ValueLike& b);
PLAIT_API Value min(const ValueLike& a, const ValueLike& b);
PLAIT_API Value max(const ValueLike& a, const ValueLike& b);
PLAIT_API Value clamp(const Value& x, const ValueLike& low, const ValueLike& high);
PLAIT_API Value where(const Value& condition, const ValueLike& a, const ValueLike& b);
PLAIT_API Value cast(const Value& x, DType dtype);
PLAIT_API Value is_finite(const Value& x);

PLAIT_API Value matmul(const Value& a, const Value& b);
PLAIT_API Value softmax(const Value& x, int axis = -1);
PLAIT_API Value cumsum(const Value& x, int axis);
PLAIT_API Value gather(const Value& x, const Value& indices, int axis = 0);
PLAIT_API Value concat(const std::vector<Value>& parts, int axis);
inline Value concat(std::initializer_list<Value> parts, int axis) {
  return concat(std::vector<Value>(parts), axis);
}

/// A constant with the type and shape of `like`.
inline Value filled(const Value& like, double value) { return like.number(value).broadcast_to(like.shape()); }
inline Value zeros_like(const Value& like) { return filled(like, 0); }

}  // namespace plait
