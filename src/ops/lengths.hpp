#pragma once

#include "ops/reference.hpp"

namespace plait::ops {

/// Copies the int64 lengths of some sequences, and refuses any that is not from 0 to `most`.
class CheckLengths final : public ir::Op {
 public:
  explicit CheckLengths(std::int64_t most) : most_(most) {}

  std::string name() const override { return "check_lengths"; }
  Fields fields() const override { return {{"most", most_}}; }
  std::vector<Type> infer(Types operands) const override;
  void evaluate(Views operands, Views results) const override;

 private:
  std::int64_t most_;
};

}  // namespace plait::ops
