#pragma once

#include "ops/reference.hpp"

namespace plait::ops {

/// Adds margins to each axis of its first operand. For the mode `constant`, a second is the scalar to fill
/// them with.
class Pad final : public ir::Op {
 public:
  /// As NumPy defines them.
  enum class Mode : std::uint8_t { constant, edge, reflect, wrap, symmetric };

  Pad(Mode mode, Shape before, Shape after)
      : mode_(mode), before_(std::move(before)), after_(std::move(after)) {}

  Mode mode() const { return mode_; }
  const Shape& before() const { return before_; }

  /// Positions of the result that come from evenly spaced positions of the operand.
  struct Run {
    std::int64_t source;  ///< Negative for the constant.
    std::int64_t step;    ///< -1, 0 or 1.
    std::int64_t length;  ///< It may reach past the end of the result.
  };
  /// The run that starts at `position` of the result, along an axis where the operand has `extent`.
  Run run_at(int axis, std::int64_t position, std::int64_t extent) const;

  std::string name() const override { return "pad"; }
  Fields fields() const override;
  std::vector<Type> infer(Types operands) const override;
  bool can_fail() const override { return false; }
  void evaluate(Views operands, Views results) const override;

 private:
  Mode mode_;
  Shape before_;
  Shape after_;
};

}  // namespace plait::ops
