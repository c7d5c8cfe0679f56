#include "bp/brute_force.hpp"

#include <numbers>
#include <random>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "base/limits.hpp"

namespace plait::bp {
namespace {

constexpr std::int64_t kVisitsPerReport = 1 << 20;

[[noreturn]] void refuse(const FactorList& factors) {
  double digits = 0;
  for (std::int32_t variable = 0; variable < factors.variable_count(); ++variable)
    digits += std::log10(factors.states(variable));
  fail(
      "the graph has 10^{:.0f} assignments, and too many are possible for brute force, "
      "whose limit is {:.1e}; use the method exact or bp",
      digits, limits::kVisits);
}

}  // namespace

BruteForce::BruteForce(Factors factors, const Settings& settings)
    : factors_(std::move(factors)), settings_(settings), completed_by_(factors_->variable_count()) {
  factors_->for_each_factor([&](std::int32_t /*number*/, const Factor& factor) {
    if (factor.scope.empty()) {
      constant_ += factors_->log_weight(factor, [](std::int32_t /*variable*/) { return 0; });
    } else {
      completed_by_[std::ranges::max(factor.scope)].push_back(factor);
    }
  });
  if (estimate_visits() > limits::kVisits) refuse(*factors_);
}

double BruteForce::log_weight_at(std::int32_t variable, const std::vector<std::int32_t>& states) const {
  double log = 0;
  for (const Factor& factor : completed_by_[variable])
    log += factors_->log_weight(factor, [&](std::int32_t each) { return states[each]; });
  return log;
}

double BruteForce::estimate_visits() const {
  constexpr int kDescents = 200;
  std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed): the verdict must repeat
  std::vector<std::int32_t> states(factors_->variable_count());
  std::vector<std::int32_t> possible;
  double visits = 0;
  for (int descent = 0; descent < kDescents; ++descent) {
    double branches = 1.0 / kDescents;
    for (std::int32_t variable = 0; variable < std::ssize(states) && visits <= limits::kVisits; ++variable) {
      possible.clear();
      for (states[variable] = 0; states[variable] < factors_->states(variable); ++states[variable]) {
        if (log_weight_at(variable, states) > kImpossible) possible.push_back(states[variable]);
      }
      if (possible.empty()) break;
      visits += branches *= static_cast<double>(possible.size());
      states[variable] = possible[random() / 16 % possible.size()];
    }
  }
  return visits;
}

Result BruteForce::run(std::span<const double> unaries, const Progress& progress) const {
  const std::int32_t count = factors_->variable_count();
  std::vector<std::int32_t> states(count + 1, -1);
  // At each depth: the logarithm of the weight so far, and the total of the assignments below. Totals are
  // relative to `scale`, which is raised, seldom, when an assignment dwarfs it.
  std::vector<double> logs(count + 1);
  std::vector<double> totals(count + 1);
  std::vector<double> marginals(factors_->state_count());
  double scale = kImpossible;
  double best = kImpossible;
  std::vector<std::int32_t> best_states(count);

  const auto finish_assignment = [&](double log) {
    constexpr double kHeadroom = 100;
    if (log > best) {
      best = log;
      if (settings_.task == Task::map) std::copy_n(states.begin(), count, best_states.begin());
    }
    if (log > scale + kHeadroom) {
      const double shrink = std::exp(std::exchange(scale, log) - log);
      for (double& total : totals) total *= shrink;
      for (double& total : marginals) total *= shrink;
    }
    totals[count] = std::exp(log - scale);
  };

  std::int64_t visits = 0;
  for (std::int32_t depth = constant_ > kImpossible ? 0 : -1; depth >= 0;) {
    if (depth == count) finish_assignment(logs[depth]);
    if (depth == count || ++states[depth] == factors_->states(depth)) {
      states[depth] = -1;
      if (--depth < 0) break;
      const double below = std::exchange(totals[depth + 1], 0);
      totals[depth] += below;
      marginals[factors_->first_state(depth) + states[depth]] += below;
      continue;
    }
    logs[depth + 1] =
        logs[depth] + unaries[factors_->first_state(depth) + states[depth]] + log_weight_at(depth, states);
    if (logs[depth + 1] == kImpossible) continue;
    ++depth;
    if (++visits % kVisitsPerReport != 0) continue;
    if (static_cast<double>(visits) > 2 * limits::kVisits) refuse(*factors_);
    if (progress) progress(0, 0);
  }

  Result result{best > kImpossible ? Status::exact : Status::contradiction};
  if (settings_.task == Task::mar) {
    check_precision(best);
    for (double& total : marginals) total = best > kImpossible ? total / totals[0] : 0;
    result.marginals = to_array(settings_.dtype, {std::ssize(marginals)}, marginals);
  } else if (settings_.task == Task::map) {
    result.assignment = to_array(DType::int64, {count}, best_states);
    result.log10_score = (best + constant_) * std::numbers::log10e;
    result.log10_bound = result.log10_score;
  } else {
    result.log10_z = (scale + std::log(totals[0]) + constant_) * std::numbers::log10e;
  }
  return result;
}

}  // namespace plait::bp
