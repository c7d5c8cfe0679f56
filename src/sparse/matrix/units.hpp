#pragma once

#include <vector>

#include "sparse/matrix/host_matrix.hpp"

namespace plait::sparse {

/// A scale for each column of a square matrix, which undoes changes of units between whole regions of the
/// unknowns. Balancing cannot do that, since it moves only one entry further in each sweep.
///
/// Units change at an entry that is over `margin` times its diagonal, and whose mirror is as much too small.
/// All the scales are 1 if that happens so often that there are no regions to speak of.
std::vector<double> units_of_regions(const HostMatrix& a, double margin);

}  // namespace plait::sparse
