// The direct method's decisions: how hard to look for an order, and in which precision to factorise.
#pragma once

#include <memory>
#include <optional>

#include "base/mutex.hpp"
#include "sparse/direct/costs.hpp"
#include "sparse/direct/multifrontal.hpp"
#include "sparse/ordering/separator_guess.hpp"

namespace plait::sparse {

/// The threads for a matrix with so many entries.
Workers workers_for(std::int64_t entries, const Options& options);

/// Refuses a matrix whose entries an analysis could not count.
void check_entries(std::int64_t entries);

/// What all the matrices with one pattern share: the analysis, and the memory of factors that are done with.
/// Any number of threads may use it at once.
class Factorizer : public std::enable_shared_from_this<Factorizer> {
 public:
  /// Of the options, only `threads` and `max_memory` count.
  Factorizer(const Matrix& matrix, const Options& options, Staging staging = Staging::several);

  /// So many factorisations, and right-hand sides one at a time and then all at once.
  struct Demand {
    double factorizations;
    double vectors;
    double block;
  };
  /// Whether meeting the demand would take under `cycles`, in half of the memory. It analyses only as far as
  /// it must to tell. `separator` is a guess at how many unknowns cut the graph in two, or 0 if there is
  /// none.
  bool is_quicker(const ScaledMatrix& a, const Demand& demand, double cycles, SeparatorGuess separator);

  /// The factors, in float32 if that pays for so many `columns` in a block, and never if there is no count.
  /// Null if the matrix's pattern makes it singular.
  std::shared_ptr<const Multifrontal> factorize(const ScaledMatrix& a, std::optional<double> columns);

  /// Known once there are factors.
  DirectCosts costs();
  const Workers& workers() const { return workers_; }

 private:
  /// An analysis, with the values that it was made for.
  struct Analysed {
    Array slots;
    Coefficients values;
    Analysis analysis;
  };
  void analyse(const ScaledMatrix& a);
  /// Makes sure of a tree that suits the values, and returns those. There is none if the pattern is singular.
  Coefficients prepare_tree(const ScaledMatrix& a);
  std::shared_ptr<const Multifrontal> lend(std::unique_ptr<Multifrontal> factors);

  Workers workers_;
  std::size_t max_memory_;
  Staging staging_;
  Mutex mutex_;
  std::optional<Analysed> analysed_;  // until there is a tree
  std::optional<DirectCosts> costs_;
  std::shared_ptr<const AssemblyTree> tree_;
  bool needs_float64_ = false;
  std::mutex spare_mutex_;
  std::unique_ptr<Multifrontal> spare_;
};

/// The factors of one set of values, made when they are first needed. Any number of threads may use it at
/// once.
class Factorization {
 public:
  Factorization(ScaledMatrix a, std::shared_ptr<Factorizer> factorizer)
      : a_(std::move(a)), factorizer_(std::move(factorizer)) {}

  const ScaledMatrix& matrix() const { return a_; }
  const std::shared_ptr<Factorizer>& factorizer() const { return factorizer_; }

  /// The factors for a solve with so many columns. Those in float32 give way to float64 once refining has
  /// cost as much as that does. Null as in Factorizer.
  std::shared_ptr<const Multifrontal> for_solve(std::int64_t columns);
  std::shared_ptr<const Multifrontal> in_float64();
  bool is_made();

 private:
  ScaledMatrix a_;
  std::shared_ptr<Factorizer> factorizer_;
  Mutex mutex_;
  std::optional<std::shared_ptr<const Multifrontal>> factors_;
  double refinement_cycles_ = 0;
};

}  // namespace plait::sparse
