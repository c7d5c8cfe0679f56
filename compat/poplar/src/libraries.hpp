// The names that popops, poplin and popnn are written with.
#pragma once

#include "ops.hpp"

// NOLINTBEGIN(google-build-using-namespace): only this library's sources include it
namespace popops {
using namespace poplar;
using namespace poplar::detail;
}  // namespace popops

namespace poplin {
using namespace poplar;
using namespace poplar::detail;
}  // namespace poplin

namespace popnn {
using namespace poplar;
using namespace poplar::detail;
}  // namespace popnn
// NOLINTEND(google-build-using-namespace)
