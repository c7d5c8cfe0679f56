#pragma once

#include "poplar/exceptions.hpp"

namespace poputil {

/// What popops and poplin throw.
struct PLAIT_API poplibs_error : poplar::poplar_error {
  using poplar::poplar_error::poplar_error;
};

}  // namespace poputil
