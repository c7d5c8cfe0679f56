#pragma once

#include "runtime/resident.hpp"

namespace plait::sparse {

/// `norm_of` an array that is on a device. It crosses only if its squares leave the range of float64.
long double resident_norm(const Array& array);

}  // namespace plait::sparse
