#pragma once

#include <numeric>

#include "factors/factor_list.hpp"

namespace plait::bp {

/// The factors that each variable is in.
class Incidence {
 public:
  explicit Incidence(const FactorList& factors)
      : starts_(factors.variable_count() + 2), numbers_(factors.edge_count()) {
    factors.for_each_factor([&](std::int32_t /*number*/, const Factor& factor) {
      for (const std::int32_t variable : factor.scope) ++starts_[variable + 2];
    });
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    factors.for_each_factor([&](std::int32_t number, const Factor& factor) {
      for (const std::int32_t variable : factor.scope) numbers_[starts_[variable + 1]++] = number;
    });
  }

  std::span<const std::int32_t> of(std::int32_t variable) const {
    return {numbers_.data() + starts_[variable], numbers_.data() + starts_[variable + 1]};
  }

 private:
  std::vector<std::int32_t> starts_;
  std::vector<std::int32_t> numbers_;
};

}  // namespace plait::bp
