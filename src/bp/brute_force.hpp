// The oracle: it visits every possible assignment, and shares nothing with the other methods but the factors.
#pragma once

#include "bp/inference.hpp"

namespace plait::bp {

class BruteForce {
 public:
  /// Refuses a graph with too many assignments.
  BruteForce(Factors factors, const Settings& settings);

  /// `unaries` has a logarithm for every state. The marginals are a vector.
  Result run(std::span<const double> unaries, const Progress& progress) const;

 private:
  /// Sums the log weights of the factors whose last variable is `variable`.
  double log_weight_at(std::int32_t variable, const std::vector<std::int32_t>& states) const;
  /// Knuth's estimate of the partial assignments that a search visits, from random descents.
  double estimate_visits() const;

  Factors factors_;
  Settings settings_;
  std::vector<std::vector<Factor>> completed_by_;
  double constant_ = 0;
};

}  // namespace plait::bp
