// What the commands on matrices share.
#pragma once

#include <string>

#include "plait/sparse.hpp"

namespace plait::cli {

/// A float64 vector.
Array ones(std::int64_t length, bool is_complex);
/// One that the matrix can multiply.
inline Array ones_for(const sparse::Matrix& matrix) { return ones(matrix.n(), matrix.is_complex()); }

/// Such as "4 x 4, 10 entries".
std::string summarize(std::int64_t rows, std::int64_t cols, bool is_complex, std::int64_t entries);
inline std::string summarize(const sparse::Matrix& matrix) {
  return summarize(matrix.m(), matrix.n(), matrix.is_complex(), matrix.n_nonzero_elements());
}

}  // namespace plait::cli
