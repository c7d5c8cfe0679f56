// What solvers need beyond the notation of <plait/script.hpp>: sums over all ranks, guarded quotients and
// linear maps.
#pragma once

#include <functional>
#include <optional>
#include <utility>

#include "graph/exchanges.hpp"
#include "plait/script.hpp"
#include "plait/sparse.hpp"
#include "sparse/matrix/precision.hpp"

namespace plait::sparse {

/// With `exchanges`, it is one rank's program, and its vectors are that rank's parts.
class RankScript final : public Script {
 public:
  RankScript(Graph& graph, Program& program, graph::Exchanges* exchanges)
      : Script(graph, program), exchanges_(exchanges) {}

  /// Null unless `script` is a rank's.
  static graph::Exchanges* exchanges_of(const Script& script) {
    const auto* own = dynamic_cast<const RankScript*>(&script);
    return own != nullptr ? own->exchanges_ : nullptr;
  }

 private:
  graph::Exchanges* exchanges_;
};

/// A constant of `noise`.
Value noise_like(const Value& a);
inline Value epsilon_for(const Value& a) { return a.number(epsilon_of(a.dtype())); }
inline Value least_normal_for(const Value& a) { return a.number(least_normal_of(a.dtype())); }
inline Value is_nonzero(const Value& a) { return abs(a) > 0; }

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
      : largest(peak(vector)), rest(norm(vector / where(is_nonzero(largest), largest, 1))) {}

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
  Map(Script& script, std::function<Value(const Value&)> apply)
      : apply_(script.as_callback(std::move(apply))) {}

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
