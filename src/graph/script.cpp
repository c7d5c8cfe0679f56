#include "plait/script.hpp"

#include <cmath>
#include <numeric>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "graph/front_end.hpp"
#include "graph/placed_variable.hpp"
#include "graph/state.hpp"

namespace plait {
namespace {

/// Two Scripts may be writing different Programs, and nothing says which one is meant.
Script& script_of(std::initializer_list<ValueLike> operands) {
  Script* script = nullptr;
  for (const ValueLike& operand : operands) {
    if (operand.script() == nullptr) continue;
    if (script != nullptr && script != operand.script())
      fail("the Values belong to different Scripts; bring one over with Value(script, tensor)");
    script = operand.script();
  }
  if (script == nullptr) fail("one operand must be a Value, to give the numbers a type");
  return *script;
}

using BinaryOp = Tensor (*)(Program&, const Operand&, const Operand&);

Value combined(BinaryOp op, const ValueLike& a, const ValueLike& b) {
  Script& script = script_of({a, b});
  return {script, op(script, a.operand(), b.operand())};
}

bool are_bools(const ValueLike& a, const ValueLike& b) {
  const Operand& operand = a.script() != nullptr ? a.operand() : b.operand();
  const Tensor* tensor = std::get_if<Tensor>(&graph::Access::value(operand));
  return tensor != nullptr && tensor->dtype() == DType::boolean;
}

Value reduced(Reduction reduction, const Value& x, Axes axes, bool keep_dims) {
  if (axes.empty()) {
    axes.resize(x.rank());
    std::iota(axes.begin(), axes.end(), 0);
  }
  return x.with(reduce(x.program(), reduction, x, axes, keep_dims));
}

}  // namespace

/// Has a Script write to another Program while it lives.
class Script::Redirection {
 public:
  Redirection(Script& script, Program& program, int depth)
      : script_(&script),
        program_(std::exchange(script.program_, &program)),
        depth_(std::exchange(script.depth_, depth)) {}
  Redirection(const Redirection&) = delete;
  Redirection& operator=(const Redirection&) = delete;
  ~Redirection() {
    script_->program_ = program_;
    script_->depth_ = depth_;
  }

  /// Records the body of a loop or a branch.
  static Program nested(Script& script, const Body& body) {
    const Redirection deeper(script, *script.program_, script.depth_ + 1);
    return script.record(body);
  }

 private:
  Script* script_;
  Program* program_;
  int depth_;
};

Value Script::input(const std::string& name, DType dtype, const Shape& shape) {
  return {*this, graph_->input(name, dtype, shape)};
}

Value Script::constant(const Array& value) { return {*this, graph_->constant(value)}; }

Program Script::record(const Body& body) {
  Program inner;
  const Redirection redirection(*this, inner, depth_);
  if (body) body();
  return inner;
}

void Script::repeat(std::int64_t count, const Body& body) {
  plait::repeat(*program_, count, Redirection::nested(*this, body));
}

void Script::repeat_while(const std::function<Value()>& condition, const Body& body) {
  Tensor holds;
  const Program test = Redirection::nested(*this, [&] { holds = condition().tensor(); });
  plait::repeat_while(*program_, test, holds, Redirection::nested(*this, body));
}

void Script::if_else(const Value& condition, const Body& if_true, const Body& if_false) {
  const Program first = Redirection::nested(*this, if_true);
  plait::if_else(*program_, condition, first, Redirection::nested(*this, if_false));
}

void Script::switch_on(const Value& selector, const std::map<std::int64_t, Body>& cases,
                       const Body& otherwise) {
  std::map<std::int64_t, Program> programs;
  for (const auto& [key, body] : cases) programs[key] = Redirection::nested(*this, body);
  plait::switch_on(*program_, selector, programs, Redirection::nested(*this, otherwise));
}

std::function<Tensor(Program&, const Tensor&)> Script::as_callback(
    std::function<Value(const Value&)> function) {
  return [this, function = std::move(function)](Program& program, const Tensor& x) {
    const Redirection redirection(*this, program, depth_);
    return function({*this, x}).tensor();
  };
}

Value& Value::operator=(const Value& other) & {
  if (this == &other) return *this;
  if (depth_ < script_->depth_)
    fail("a loop or a branch cannot assign to a Value that was made outside it; make that a Variable");
  if (script_ != other.script_) depth_ = other.script_->depth_;
  script_ = other.script_;
  tensor_ = other.tensor_;
  return *this;
}

void Value::assign(const ValueLike& value) const {
  copy(script_of({*this, value}), graph::to_tensor(value.operand(), tensor_).broadcast_to(shape()), tensor_);
}

Value Value::number(double value) const {
  return script_->constant(to_array(dtype(), {}, std::vector{value}));
}

Value Value::sum(const Axes& axes, bool keep_dims) const {
  return reduced(Reduction::sum, *this, axes, keep_dims);
}
Value Value::mean(const Axes& axes, bool keep_dims) const {
  return reduced(Reduction::mean, *this, axes, keep_dims);
}
Value Value::product(const Axes& axes, bool keep_dims) const {
  return reduced(Reduction::product, *this, axes, keep_dims);
}
Value Value::min(const Axes& axes, bool keep_dims) const {
  return reduced(Reduction::min, *this, axes, keep_dims);
}
Value Value::max(const Axes& axes, bool keep_dims) const {
  return reduced(Reduction::max, *this, axes, keep_dims);
}

// A sum, unlike a maximum, is defined over no elements.
Value Value::any(const Axes& axes, bool keep_dims) const {
  return cast(cast(*this, DType::boolean), DType::float32).sum(axes, keep_dims) > 0;
}
Value Value::all(const Axes& axes, bool keep_dims) const {
  return !(!cast(*this, DType::boolean)).any(axes, keep_dims);
}

Value Value::argmin(int axis, bool keep_dims) const {
  return with(plait::argmin(program(), tensor_, axis, keep_dims));
}
Value Value::argmax(int axis, bool keep_dims) const {
  return with(plait::argmax(program(), tensor_, axis, keep_dims));
}

Variable::Variable(Script& script, DType dtype, const Shape& shape, const std::string& name)
    : Value(script, graph::placed_variable(script.graph(), dtype, shape, name)) {}

Value operator-(const Value& x) { return x.with(neg(x.program(), x)); }
Value operator+(const ValueLike& a, const ValueLike& b) { return combined(add, a, b); }
Value operator-(const ValueLike& a, const ValueLike& b) { return combined(sub, a, b); }
Value operator*(const ValueLike& a, const ValueLike& b) { return combined(mul, a, b); }
Value operator/(const ValueLike& a, const ValueLike& b) { return combined(div, a, b); }
Value operator%(const ValueLike& a, const ValueLike& b) { return combined(rem, a, b); }

Value operator==(const ValueLike& a, const ValueLike& b) { return combined(equal, a, b); }
Value operator!=(const ValueLike& a, const ValueLike& b) { return !combined(equal, a, b); }
Value operator<(const ValueLike& a, const ValueLike& b) { return combined(less, a, b); }
Value operator<=(const ValueLike& a, const ValueLike& b) { return combined(less_equal, a, b); }
Value operator>(const ValueLike& a, const ValueLike& b) { return combined(less, b, a); }
Value operator>=(const ValueLike& a, const ValueLike& b) { return combined(less_equal, b, a); }

Value operator!(const Value& x) { return x.with(logical_not(x.program(), x)); }
Value operator&&(const Value& a, const Value& b) { return a.with(logical_and(script_of({a, b}), a, b)); }
Value operator||(const Value& a, const Value& b) { return a.with(logical_or(script_of({a, b}), a, b)); }

Value operator~(const Value& x) {
  if (x.dtype() == DType::boolean) return !x;
  return x ^ x.script().constant(to_array(x.dtype(), {}, std::vector{-1}));
}

Value operator&(const ValueLike& a, const ValueLike& b) {
  if (!are_bools(a, b)) return combined(bitwise_and, a, b);
  Script& script = script_of({a, b});
  return {script, graph::map(script, ops::Function::logical_and, a.operand(), b.operand())};
}

Value operator|(const ValueLike& a, const ValueLike& b) {
  if (!are_bools(a, b)) return combined(bitwise_or, a, b);
  Script& script = script_of({a, b});
  return {script, graph::map(script, ops::Function::logical_or, a.operand(), b.operand())};
}

Value operator^(const ValueLike& a, const ValueLike& b) {
  return are_bools(a, b) ? a != b : combined(bitwise_xor, a, b);
}
Value operator<<(const ValueLike& a, const ValueLike& b) { return combined(shift_left, a, b); }
Value operator>>(const ValueLike& a, const ValueLike& b) { return combined(shift_right, a, b); }

Value abs(const Value& x) { return x.with(abs(x.program(), x)); }
Value sqrt(const Value& x) { return x.with(sqrt(x.program(), x)); }
Value exp(const Value& x) { return x.with(exp(x.program(), x)); }
Value expm1(const Value& x) { return x.with(expm1(x.program(), x)); }
Value log(const Value& x) { return x.with(log(x.program(), x)); }
Value log1p(const Value& x) { return x.with(log1p(x.program(), x)); }
Value sin(const Value& x) { return x.with(sin(x.program(), x)); }
Value cos(const Value& x) { return x.with(cos(x.program(), x)); }
Value tan(const Value& x) { return x.with(tan(x.program(), x)); }
Value asin(const Value& x) { return x.with(asin(x.program(), x)); }
Value acos(const Value& x) { return x.with(acos(x.program(), x)); }
Value atan(const Value& x) { return x.with(atan(x.program(), x)); }
Value sinh(const Value& x) { return x.with(sinh(x.program(), x)); }
Value cosh(const Value& x) { return x.with(cosh(x.program(), x)); }
Value tanh(const Value& x) { return x.with(tanh(x.program(), x)); }
Value asinh(const Value& x) { return x.with(asinh(x.program(), x)); }
Value acosh(const Value& x) { return x.with(acosh(x.program(), x)); }
Value atanh(const Value& x) { return x.with(atanh(x.program(), x)); }
Value erf(const Value& x) { return x.with(erf(x.program(), x)); }
Value erfc(const Value& x) { return x.with(erfc(x.program(), x)); }
Value sigmoid(const Value& x) { return x.with(sigmoid(x.program(), x)); }
Value relu(const Value& x) { return x.with(relu(x.program(), x)); }
Value floor(const Value& x) { return x.with(floor(x.program(), x)); }
Value ceil(const Value& x) { return x.with(ceil(x.program(), x)); }
Value round(const Value& x) { return x.with(round(x.program(), x)); }

Value pow(const ValueLike& a, const ValueLike& b) { return combined(pow, a, b); }
Value atan2(const ValueLike& a, const ValueLike& b) { return combined(atan2, a, b); }
Value min(const ValueLike& a, const ValueLike& b) { return combined(minimum, a, b); }
Value max(const ValueLike& a, const ValueLike& b) { return combined(maximum, a, b); }
Value clamp(const Value& x, const ValueLike& low, const ValueLike& high) { return min(max(x, low), high); }

Value where(const Value& condition, const ValueLike& a, const ValueLike& b) {
  return condition.with(where(script_of({condition, a, b}), condition, a.operand(), b.operand()));
}

Value cast(const Value& x, DType dtype) { return x.with(cast(x.program(), x, dtype)); }

Value is_finite(const Value& x) {
  if (is_float(x.dtype())) return abs(x) < HUGE_VAL;
  return x.script().constant(Array::from<bool>({}, {true})).broadcast_to(x.shape());
}

Value matmul(const Value& a, const Value& b) { return a.with(matmul(script_of({a, b}), a, b)); }
Value softmax(const Value& x, int axis) { return x.with(softmax(x.program(), x, axis)); }
Value cumsum(const Value& x, int axis) { return x.with(cumsum(x.program(), x, axis)); }
Value gather(const Value& x, const Value& indices, int axis) {
  return x.with(gather(script_of({x, indices}), x, indices, axis));
}

Value concat(const std::vector<Value>& parts, int axis) {
  const Tensor joined =
      concat(std::vector<Tensor>(parts.begin(), parts.end()), axis);  // which refuses no parts
  for (const Value& part : parts) script_of({parts.front(), part});
  return parts.front().with(joined);
}

}  // namespace plait
