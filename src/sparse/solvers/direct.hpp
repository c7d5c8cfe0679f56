#pragma once

#include "sparse/direct/factorizer.hpp"
#include "sparse/solvers/prepared.hpp"
#include "sparse/solvers/verdict.hpp"

namespace plait::sparse {

/// The direct method for a square matrix: factors on the host, and iterative refinement.
class Direct final : public Prepared {
 public:
  /// The factorisation is that of `a`, or of its transpose.
  Direct(ScaledMatrix a, std::shared_ptr<Factorization> factorization, bool is_transposed, Settings settings,
         std::int64_t max_iter)
      : a_(std::move(a)),
        factorization_(std::move(factorization)),
        is_transposed_(is_transposed),
        settings_(std::move(settings)),
        max_iter_(max_iter) {}

  Attempt solve(const Array& b, const Array& x0, const Array& x,
                const Solver::Progress& progress) const override;

  /// Solves for all the columns of a block at once. It needs no first guess, but at least one iteration.
  std::vector<Attempt> solve_block(const Array& b, const Array& x, std::int64_t width,
                                   const Solver::Progress& progress) const;

  /// The Factorizer keeps all that lasts.
  std::shared_ptr<const Prepared> updated(const ScaledMatrix& /*a*/,
                                          Solver::Refresh /*precond*/) const override {
    return nullptr;
  }

 private:
  /// What a solve in float64 has come to.
  struct Inversion {
    std::string note{};
    bool has_factors = false;  ///< Otherwise x is zero.
    bool has_zero_pivots = false;
    std::vector<Residual> residuals{};  ///< As from `quick_residuals`.
  };
  Inversion invert(const Array& b, const Array& x, std::int64_t width) const;
  bool polish(const Multifrontal& factors, const Array& b, const Array& x,
              std::vector<Residual>& residuals) const;
  const Workers& workers() const { return factorization_->factorizer()->workers(); }

  ScaledMatrix a_;
  std::shared_ptr<Factorization> factorization_;
  bool is_transposed_;
  Settings settings_;
  std::int64_t max_iter_;
};

}  // namespace plait::sparse
