// Arithmetic that writes a program, so that solvers can be set down as the textbooks have them.
#pragma once

#include <cmath>
#include <functional>
#include <optional>
#include <utility>

#include "graph/exchanges.hpp"
#include "graph/placed_variable.hpp"
#include "plait/sparse.hpp"
#include "sparse/matrix/precision.hpp"

namespace plait::sparse {

/// The Program that is being written, which is a loop's body while that is.
class Script {
 public:
  /// With `exchanges`, it is one rank's program, and its vectors are that rank's parts.
  Script(Graph& graph, Program& program, graph::Exchanges* exchanges = nullptr)
      : graph_(&graph), program_(&program), exchanges_(exchanges) {}
  Script(const Script&) = delete;
  Script& operator=(const Script&) = delete;

  Graph& graph() const { return *graph_; }
  Program& program() const { return *program_; }
  graph::Exchanges* exchanges() const { return exchanges_; }

  /// All that `write` adds, as a Program of its own.
  Program record(const std::function<void()>& write);

 private:
  Graph* graph_;
  Program* program_;
  graph::Exchanges* exchanges_;
};

/// A tensor. If it is a view of a Variable, it changes with that.
class Value {
 public:
  Value(Script& script, Tensor tensor) : script_(&script), tensor_(std::move(tensor)) {}

  Script& script() const { return *script_; }
  Program& program() const { return script_->program(); }
  const Tensor& tensor() const { return tensor_; }
  Value with(Tensor tensor) const { return {*script_, std::move(tensor)}; }
  /// A scalar of the same type.
  Value number(double value) const;

  Value operator[](std::int64_t index) const { return with(tensor_[index]); }
  /// The first `count` positions of the first axis, or of both.
  Value head(std::int64_t count) const { return with(tensor_.slice(0, 0, count)); }
  Value corner(std::int64_t count) const { return with(head(count).tensor_.slice(1, 0, count)); }
  Value transposed() const { return with(tensor_.transpose()); }

  /// Appends a copy into this, which must view a Variable. Scalars are broadcast.
  void assign(const Value& value) const {
    copy(program(), value.tensor_.broadcast_to(tensor_.shape()), tensor_);
  }

 private:
  Script* script_;
  Tensor tensor_;
};

/// What a loop carries from one iteration to the next.
class Variable : public Value {
 public:
  /// Holds whatever the last run left, and zeros at first.
  Variable(Script& script, DType dtype, const Shape& shape)
      : Value(script, graph::placed_variable(script.graph(), dtype, shape)) {}
  /// Starts, in each run, as `first`.
  explicit Variable(const Value& first)
      : Variable(first.script(), first.tensor().dtype(), first.tensor().shape()) {
    assign(first);
  }
  Variable(const Variable& first) : Variable(static_cast<const Value&>(first)) {}
  ~Variable() = default;

  // A Value is renamed, but a Variable is written, by a copy that may overlap.
  // NOLINTBEGIN(*-shadowing-base-method, *-unhandled-self-assignment, *-unconventional-assign-operator)
  Variable& operator=(const Value& value) {
    assign(value);
    return *this;
  }
  Variable& operator=(const Variable& value) { return *this = static_cast<const Value&>(value); }
  // NOLINTEND(*-shadowing-base-method, *-unhandled-self-assignment, *-unconventional-assign-operator)
};

inline Value operator-(const Value& a) { return a.with(neg(a.program(), a.tensor())); }
inline Value operator+(const Value& a, const Value& b) {
  return a.with(add(a.program(), a.tensor(), b.tensor()));
}
inline Value operator-(const Value& a, const Value& b) {
  return a.with(sub(a.program(), a.tensor(), b.tensor()));
}
inline Value operator*(const Value& a, const Value& b) {
  return a.with(mul(a.program(), a.tensor(), b.tensor()));
}
inline Value operator/(const Value& a, const Value& b) {
  return a.with(div(a.program(), a.tensor(), b.tensor()));
}
inline Value operator<(const Value& a, const Value& b) {
  return a.with(less(a.program(), a.tensor(), b.tensor()));
}
inline Value operator<=(const Value& a, const Value& b) {
  return a.with(less_equal(a.program(), a.tensor(), b.tensor()));
}
inline Value operator&(const Value& a, const Value& b) {
  return a.with(logical_and(a.program(), a.tensor(), b.tensor()));
}
inline Value operator|(const Value& a, const Value& b) {
  return a.with(logical_or(a.program(), a.tensor(), b.tensor()));
}
inline Value operator!(const Value& a) { return a.with(logical_not(a.program(), a.tensor())); }
inline Value abs(const Value& a) { return a.with(plait::abs(a.program(), a.tensor())); }
inline Value sqrt(const Value& a) { return a.with(plait::sqrt(a.program(), a.tensor())); }
inline Value min(const Value& a, const Value& b) {
  return a.with(minimum(a.program(), a.tensor(), b.tensor()));
}
inline Value max(const Value& a, const Value& b) {
  return a.with(maximum(a.program(), a.tensor(), b.tensor()));
}
inline Value matmul(const Value& a, const Value& b) {
  return a.with(plait::matmul(a.program(), a.tensor(), b.tensor()));
}
inline Value where(const Value& condition, const Value& a, const Value& b) {
  return a.with(plait::where(a.program(), condition.tensor(), a.tensor(), b.tensor()));
}
inline Value filled(const Value& like, double value) {
  return like.with(like.number(value).tensor().broadcast_to(like.tensor().shape()));
}
inline Value zeros_like(const Value& a) { return filled(a, 0); }
/// A constant of `noise`.
Value noise_like(const Value& a);
inline Value epsilon_for(const Value& a) { return a.number(epsilon_of(a.tensor().dtype())); }
inline Value least_normal_for(const Value& a) { return a.number(least_normal_of(a.tensor().dtype())); }
inline Value is_finite(const Value& a) { return abs(a) < a.number(HUGE_VAL); }
inline Value is_nonzero(const Value& a) { return a.number(0) < abs(a); }

// Over all ranks. Each call makes them wait for each other, so sums that are ready together go together.
Value total(const Value& own);
std::pair<Value, Value> totals(const Value& first, const Value& second);
Value greatest(const Value& own);

/// Over this rank's elements alone.
Value own_dot(const Value& a, const Value& b);
inline Value dot(const Value& a, const Value& b) { return total(own_dot(a, b)); }
inline Value norm(const Value& a) { return sqrt(dot(a, a)); }
inline Value hypot(const Value& a, const Value& b) { return sqrt(a * a + b * b); }
/// The largest magnitude in a vector. It is not finite if the vector has a NaN.
Value peak(const Value& a);
/// a / b, or 0 if that is not finite. A method that breaks down then leaves its solution alone.
Value ratio(const Value& a, const Value& b);

/// A 2-norm whose square may be out of range, as two factors that are both in range.
struct Norm {
  explicit Norm(const Value& vector)
      : largest(peak(vector)), rest(norm(vector / where(is_nonzero(largest), largest, vector.number(1)))) {}

  Value value() const { return largest * rest; }
  Value operator/(const Norm& other) const { return largest / other.largest * (rest / other.rest); }

  Value largest;
  Value rest;
};

/// An Operator that takes and gives Values. An empty one is the identity.
class Map {
 public:
  /// What other ranks' elements of x add to some rows of the result.
  struct Patch {
    Tensor rows;
    Tensor terms;
  };
  /// Fetches those elements, and calls `meanwhile` for the work that does not need them.
  using Border = std::function<std::optional<Patch>(const Value& x, const std::function<void()>& meanwhile)>;

  Map() = default;
  explicit Map(Operator apply) : apply_(std::move(apply)) {}
  Map(Operator own, Border border) : apply_(std::move(own)), border_(std::move(border)) {}

  /// From a function of Values. `script` must outlive it.
  Map(Script& script, std::function<Value(const Value&)> apply);

  bool is_identity() const { return !apply_; }
  Value operator()(const Value& x) const;
  /// The result and its dot product with x, which then share a sweep whether or not there is a border.
  std::pair<Value, Value> with_dot(const Value& x) const;

 private:
  Value own_product(const Value& x) const { return apply_ ? x.with(apply_(x.program(), x.tensor())) : x; }

  Operator apply_;
  Border border_;
};

}  // namespace plait::sparse
