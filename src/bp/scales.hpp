// Logarithms far from zero would swamp what is added to them, so their largest value, the *peak*, is
// subtracted first. An answer then does not depend on the scale of a factor.
#pragma once

#include "bp/inference.hpp"

namespace plait::bp {

/// A peak up to this far from zero costs no digit that matters, and is left in.
inline constexpr double kLargestPeak = 100;

/// What to subtract from `logs`: their peak if that is large, and otherwise zero.
double large_peak_of(std::span<const double> logs);

/// Unless the Task is `mar`, a last factor, over no variable, holds what was taken out of the tables.
Factors without_large_peaks(const Factors& factors, Task task);

/// The largest of each variable's `logs`, [cases, states].
Value peaks_of_variables(const FactorList& factors, const Value& logs);

/// Takes each variable's large peak out of `unaries`, [cases, states], and returns their sum for each case.
Value take_out_large_peaks(const FactorList& factors, Value& unaries);

}  // namespace plait::bp
