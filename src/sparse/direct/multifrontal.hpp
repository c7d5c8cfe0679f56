#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "sparse/direct/factors.hpp"

namespace plait::sparse {

/// The factors for one assembly tree, and the means to compute them. New values reuse all of its memory.
class Multifrontal {
 public:
  /// `precision` is that of the factors. `max_memory` is as in Options.
  static std::unique_ptr<Multifrontal> make(std::shared_ptr<const AssemblyTree> tree, DType precision,
                                            bool is_complex, const Workers& workers, std::size_t max_memory);
  virtual ~Multifrontal() = default;

  /// Returns false if the elimination has overflowed, even with strict pivoting. Refuses factors that would
  /// not fit in the memory.
  virtual bool factorize(const Coefficients& values) = 0;
  /// Frees what only `factorize` needs.
  virtual void trim() = 0;

  /// As in Factors. Any number of threads may call it at once.
  virtual void solve(const double* b, double* x, std::int64_t width, bool is_transposed) const = 0;
  /// Null unless they are real and float64.
  virtual const Factors<double>* real_factors() const = 0;

  std::shared_ptr<const AssemblyTree> tree;
  DType precision = DType::float64;
  /// The pivots that were zero, whose unknowns a solve sets to zero.
  std::int64_t zero_pivots = 0;
  /// Whether the pivots were all single, and of one sign, as in Cholesky's method.
  bool is_definite = false;
};

}  // namespace plait::sparse
