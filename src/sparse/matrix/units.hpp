#pragma once

#include <vector>

#include "sparse/matrix/packed.hpp"

namespace plait::sparse {

/// A scale for each column of a square matrix, which undoes changes of units between whole regions of the
/// unknowns. Balancing cannot do that, since it moves only one entry further in each sweep.
///
/// Units change at an entry that is over `margin` times its diagonal, and whose mirror is as much too small.
/// All the scales are 1 if that happens so often that there are no regions to speak of.
std::vector<double> units_of_regions(const Packed& matrix, std::span<const double> diagonal, double margin,
                                     const Workers& workers);

}  // namespace plait::sparse
