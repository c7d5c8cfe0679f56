// The innermost loops of table contraction. Lanes take the entries of a table, or the cases of a batch.
#pragma once

#include <vector>

#include "ops/contraction.hpp"

namespace plait::cpu {

/// This many cases can be interleaved, so that each entry of their unaries and work fills whole vectors.
inline constexpr std::int64_t kInterleavedCases = 8;

/// A Contraction cut into rows. A row spans the innermost axes of the result and, if those are too few to
/// fill vectors, some of the summed axes too.
struct TiledContraction {
  static constexpr std::int64_t kRowsAtOnce = 4;
  /// Rows are padded to a multiple of this, which is the most lanes.
  static constexpr std::int64_t kPadding = 8;

  struct Term {
    std::int64_t offset;
    /// Where its part of `offsets` begins, or -1 if its elements follow each other along a row.
    std::int64_t first_offset;
    ops::Contraction::Space space;
    bool divides;
    bool is_constant;  ///< Whether it is the same all along a row.
  };

  /// The axes that rows do not span, innermost first: the summed ones, and then the result's.
  Shape extents{};
  std::vector<Term> terms{};
  Shape strides{};  ///< For each of `extents`, a stride for each term.
  std::vector<std::int32_t> offsets{};
  std::int64_t columns = 1;
  /// The results that a row adds to, one after another and then again.
  std::int64_t results = 1;
  std::int64_t rows_per_result = 1;
  std::int64_t result = 0;

  const std::int32_t* offsets_of(const Term& term) const {
    return term.first_offset < 0 ? nullptr : offsets.data() + term.first_offset;
  }
  std::int64_t pitch(std::int64_t cases = 1) const {
    return (columns * cases + kPadding - 1) / kPadding * kPadding;
  }
  std::size_t scratch_bytes(std::int64_t cases) const {
    return ((kRowsAtOnce + 2) * pitch(cases) + terms.size()) * sizeof(double);
  }
};

/// Computes the rows [begin, end) of the result. `spaces` are in the order of Contraction::Space. `cases` is
/// 1 or kInterleavedCases, and changes no bit of a result.
using ContractKernel = void (*)(const TiledContraction& contraction, const std::array<double*, 3>& spaces,
                                std::int64_t cases, std::int64_t begin, std::int64_t end, double* scratch);
ContractKernel contract_kernel(ops::Semiring semiring);

}  // namespace plait::cpu
