#include "sparse/algebra.hpp"

#include <utility>

#include "base/element.hpp"

namespace plait::sparse {

Program Script::record(const std::function<void()>& write) {
  Program inner;
  Program* const outer = std::exchange(program_, &inner);
  write();  // if this throws, the Script is abandoned
  program_ = outer;
  return inner;
}

Value Value::number(double value) const {
  return with(script_->graph().constant(to_array(tensor_.dtype(), {}, std::vector{value})));
}

Value dot(const Value& a, const Value& b) {
  return a.with(reduce(a.program(), Reduction::sum, (a * b).tensor(), {0}));
}

Value peak(const Value& a) {
  if (a.tensor().size() == 0) return a.number(0);
  const auto extreme = [&](Reduction which) {
    return abs(a.with(reduce(a.program(), which, a.tensor(), {0}))).tensor();
  };
  const Tensor low = extreme(Reduction::min);
  return a.with(maximum(a.program(), low, extreme(Reduction::max)));
}

Value ratio(const Value& a, const Value& b) {
  const Value quotient = a / b;
  return where(is_finite(quotient), quotient, a.number(0));
}

}  // namespace plait::sparse
