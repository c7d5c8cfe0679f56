#pragma once

#include "bp/inference.hpp"

namespace plait::bp {

/// For each case of `unaries`, the sum of the largest logarithm of each variable and of each factor, which no
/// assignment passes. It is loose, but the messages of max-product, which count evidence many times round
/// each loop, give none that is surely closer.
Value sum_of_peaks(const ops::MessageGraph& graph, const Value& unaries);

}  // namespace plait::bp
