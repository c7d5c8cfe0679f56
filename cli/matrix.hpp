// What the commands on matrices share.
#pragma once

#include <string>

#include "plait/sparse.hpp"

namespace plait::cli {

/// A float64 vector that the matrix can multiply.
Array ones_for(const sparse::Matrix& matrix);

/// Such as "4 x 4, 10 entries".
std::string summarize(const sparse::Matrix& matrix);

}  // namespace plait::cli
