// Finds the factors that a query depends on. It drops barren variables, and what the evidence separates.
#pragma once

#include "bp/incidence.hpp"

namespace plait::bp {

/// Whether the rows of `factor`, a table, along the variable in `slot` have one sum above zero, to within
/// their last bits and this relative `tolerance`.
bool rows_sum_alike(const FactorList& factors, const Factor& factor, std::size_t slot, double tolerance = 0);

class Relevance {
 public:
  /// `factors` must outlive it.
  explicit Relevance(const FactorList& factors);

  /// For each variable, the only state that a factor over it alone leaves it, or else -1.
  const std::vector<std::int32_t>& fixed_states() const { return fixed_states_; }
  const std::vector<std::int32_t>& fixed_variables() const { return fixed_variables_; }

  /// The factors that the marginals of `targets` depend on, and then those that matter only as a
  /// contradiction. Variables that are `observed` separate the factors round them. `uncertain` ones have
  /// evidence of another kind, which may rule states out.
  std::vector<std::int32_t> find(std::span<const std::int32_t> targets,
                                 std::span<const std::int32_t> observed,
                                 std::span<const std::int32_t> uncertain) const;

 private:
  void find_barren();
  /// The factors that are left once the barren variables are gone, if these are not barren.
  std::vector<std::int32_t> ancestry(std::vector<std::int32_t> variables) const;

  const FactorList* factors_;
  Incidence incidence_;
  std::vector<std::int32_t> fixed_states_;
  std::vector<std::int32_t> fixed_variables_;
  std::vector<bool> has_zeros_;
  /// For each variable that is barren unless it is asked about: the factor that goes with it. Otherwise -1.
  std::vector<std::int32_t> own_factors_;
  /// The factors that go with no variable.
  std::vector<std::int32_t> core_;
};

}  // namespace plait::bp
