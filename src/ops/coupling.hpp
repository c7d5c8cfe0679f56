#pragma once

#include "ops/reference.hpp"

namespace plait::ops {

/// The probabilities of k classes from those of their pairs, by the second method of Wu, Lin and Weng. For
/// each matrix Q of [rows, k, k], it finds the p that sums to 1 and minimises p'Qp.
///
/// It stops as early as LIBSVM does, since models are expected to give LIBSVM's answers. Both results are
/// [rows, k]: p, and Qp.
class CouplePairs final : public ir::Op {
 public:
  static constexpr int kMostSweeps = 100;
  /// It is divided by k.
  static constexpr double kTolerance = 0.005;

  std::string name() const override { return "couple_pairs"; }
  std::vector<Type> infer(Types operands) const override;
  double flops(Types operands) const override;
  bool can_fail() const override { return false; }
  void evaluate(Views operands, Views results) const override;
};

}  // namespace plait::ops
