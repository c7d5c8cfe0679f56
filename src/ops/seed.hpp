#pragma once

#include <random>

#include "base/fail.hpp"
#include "ops/reference.hpp"

namespace plait::ops {

/// The uint64 seed that follows its operand. Zero, which a variable holds at first, is followed by a truly
/// random one, so that no two Engines draw the same numbers.
class NextSeed final : public ir::Op {
 public:
  // Knuth's MMIX.
  static constexpr std::int64_t kMultiplier = 6364136223846793005;
  static constexpr std::int64_t kIncrement = 1442695040888963407;

  static std::uint64_t entropy() {
    std::random_device device;
    return std::uniform_int_distribution<std::uint64_t>()(device);
  }

  std::string name() const override { return "next_seed"; }
  std::vector<Type> infer(Types operands) const override {
    expect_operands(name(), operands, 1);
    if (operands[0] != Type{DType::uint64, {}}) fail("{} needs a uint64 scalar", name());
    return {operands[0]};
  }
  bool can_fail() const override { return false; }
  void evaluate(Views operands, Views results) const override {
    const auto seed = get<std::uint64_t>(operands[0], {});
    put<std::uint64_t>(results[0], {}, (seed != 0 ? seed : entropy()) * kMultiplier + kIncrement);
  }
};

}  // namespace plait::ops
