// From what callers bring to a packed matrix.
#pragma once

#include <cstddef>

#include "formats/matrix_market.hpp"
#include "plait/sparse.hpp"
#include "sparse/matrix/packed.hpp"

namespace plait::sparse {

struct Imported {
  Packed packed;  ///< Of a complex matrix, its real equivalent.
  bool is_complex;
  /// The caller gave one value for each entry, but not in CSR order, and so may bring new ones in that order
  /// too.
  bool was_reordered = false;
};

Imported import(const Csr& csr, const Options& options);
Imported import(const Triplets& triplets, DType dtype, const Options& options);
Imported import(const formats::MatrixMarket& entries, DType dtype, const Options& options);

/// Refuses what `import` would, but for its size.
void check_form(const Csr& csr);

/// Refuses extents past the limit.
void check_extents(std::int64_t rows, std::int64_t cols);

/// Refuses work on `what` that needs more than `max_memory`, which is as in Options.
void check_memory(std::string_view what, double bytes, std::size_t max_memory);

}  // namespace plait::sparse
