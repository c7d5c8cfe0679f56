#pragma once

#include <random>

#include "base/fail.hpp"
#include "ops/reference.hpp"

namespace plait::ops {

/// The uint64 seed that follows its operand. Zero, which a variable holds at first, is followed by a truly
/// random one, so that no two Engines draw the same numbers.
class NextSeed final : public ir::Op {
 public:
  std::string name() const override { return "next_seed"; }
  std::vector<Type> infer(Types operands) const override {
    expect_operands(name(), operands, 1);
    if (operands[0] != Type{DType::uint64, {}}) fail("{} needs a uint64 scalar", name());
    return {operands[0]};
  }
  bool can_fail() const override { return false; }
  void evaluate(Views operands, Views results) const override {
    auto seed = get<std::uint64_t>(operands[0], {});
    if (seed == 0) {
      std::random_device device;
      seed = std::uniform_int_distribution<std::uint64_t>()(device);
    }
    put<std::uint64_t>(results[0], {}, seed * 6364136223846793005U + 1442695040888963407U);  // Knuth's MMIX
  }
};

}  // namespace plait::ops
