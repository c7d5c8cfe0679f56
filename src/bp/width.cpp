#include "bp/width.hpp"

#include <unordered_map>

#include "bp/elimination.hpp"
#include "bp/incidence.hpp"
#include "bp/simplify.hpp"

namespace plait::bp {
namespace {

/// Hundreds of times the entries that `automatic` allows, which is more than a longer search ever saves.
constexpr Effort kGlance{.most_entries = 1e12, .steps = 0, .steps_to_improve = 0, .steps_per_variable = 1e30};

/// Zeros may rule states out, and so make elimination cheaper than it looks.
bool may_have_zeros(const FactorList& factors, const Factor& factor) {
  return factor.kind != FactorKind::distance && may_rule_out(factors, factor);
}

/// Grows breadth first, through the variables that are sure to keep all their states.
class Patch {
 public:
  explicit Patch(const FactorList& factors) : factors_(&factors), incidence_(factors) {}

  /// Returns whether there were any more variables to take.
  bool grow_to(std::size_t size) {
    const std::size_t before = members_.size();
    while (members_.size() < size && (expanded_ < members_.size() || root_ < factors_->variable_count())) {
      if (expanded_ == members_.size()) {
        take(root_++);
      } else {
        for_each_neighbor(members_[expanded_++], [&](std::int32_t other) {
          if (members_.size() < size) take(other);
        });
      }
    }
    expanded_ -= expanded_ > 0 ? 1 : 0;  // the last may have neighbours left
    return members_.size() > before;
  }

  bool is_too_wide() const {
    Neighbors neighbors;
    std::vector<std::int32_t> states;
    for (const std::int32_t variable : members_) {
      states.push_back(factors_->states(variable));
      std::vector<std::int32_t>& own = neighbors.emplace_back();
      for_each_neighbor(variable, [&](std::int32_t other) {
        if (const auto found = places_.find(other); found != places_.end() && found->second >= 0)
          own.push_back(found->second);
      });
      std::ranges::sort(own);
      own.erase(std::unique(own.begin(), own.end()), own.end());
    }
    const Elimination elimination = find_elimination(neighbors, states, kGlance);
    return !elimination.is_complete && elimination.width > 1;  // a tree is never too wide
  }

 private:
  template <class Visit>
  void for_each_neighbor(std::int32_t variable, const Visit& visit) const {
    for (const std::int32_t number : incidence_.of(variable)) {
      for (const std::int32_t other : factors_->factor(number).scope) {
        if (other != variable) visit(other);
      }
    }
  }

  void take(std::int32_t variable) {
    const auto [place, is_new] = places_.emplace(variable, -1);
    const auto may_narrow = [&](std::int32_t number) {
      const Factor factor = factors_->factor(number);
      const auto [known, is_unknown] = has_zeros_.emplace(factor.values, false);
      if (is_unknown) known->second = may_have_zeros(*factors_, factor);
      return known->second;
    };
    if (!is_new || factors_->states(variable) == 1 ||
        std::ranges::any_of(incidence_.of(variable), may_narrow))
      return;
    place->second = static_cast<std::int32_t>(members_.size());
    members_.push_back(variable);
  }

  const FactorList* factors_;
  Incidence incidence_;
  std::vector<std::int32_t> members_;
  std::unordered_map<std::int32_t, std::int32_t> places_;  // among the members, or -1
  std::unordered_map<const double*, bool> has_zeros_;      // by a factor's values, which may be shared
  std::size_t expanded_ = 0;
  std::int32_t root_ = 0;
};

}  // namespace

bool is_plainly_too_wide(const FactorList& factors) {
  Patch patch(factors);
  // The first is enough for a grid of 16 states, and the last for a binary one.
  return std::ranges::any_of(std::array<std::size_t, 4>{256, 1024, 2048, 4096},
                             [&](std::size_t size) { return patch.grow_to(size) && patch.is_too_wide(); });
}

}  // namespace plait::bp
