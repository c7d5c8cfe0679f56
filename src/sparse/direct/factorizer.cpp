#include "sparse/direct/factorizer.hpp"

#include "base/fail.hpp"
#include "base/limits.hpp"
#include "base/machine.hpp"
#include "sparse/matrix/matrix.hpp"
#include "sparse/matrix/set_up_heap.hpp"
#include "sparse/ordering/separator_guess.hpp"

namespace plait::sparse {
namespace {

/// A matrix with fewer entries is done with before another thread has started.
constexpr std::int64_t kFewestEntriesForThreads = 10'000;
/// A guess from a separator may be far too high, so an analysis is made anyway once the alternative costs
/// this many times the least that a factorisation could.
constexpr double kMostTrustInGuess = 3;
/// Minimum degree removes most of a network before its separators matter.
constexpr double kMostTrustInNetwork = 1.5;

/// The least that the factors of a matrix could cost: they might have no fill.
DirectCosts costs_without_fill(const Matrix& matrix) {
  const auto entries = static_cast<double>(matrix.n_nonzero_elements());
  return {static_cast<double>(matrix.n()), entries, 0, entries / 2, true, matrix.is_complex()};
}

/// By the counts of nested dissection for a mesh, which are much the same in two dimensions and in three.
DirectCosts costs_for_separator(const Matrix& matrix, double separator) {
  const auto entries = static_cast<double>(matrix.n_nonzero_elements());
  return {static_cast<double>(matrix.n()),         entries, flops_for_separator(separator),
          4 * entries + 7 * separator * separator, true,    matrix.is_complex()};
}

}  // namespace

Workers workers_for(std::int64_t entries, const Options& options) {
  return Workers(entries < kFewestEntriesForThreads ? 1 : options.threads);
}

void check_entries(std::int64_t entries) {
  if (entries > limits::kDirectEntries)
    fail("the matrix is past the direct method's limit of {} entries; use an iterative method",
         limits::kDirectEntries);
}

Factorizer::Factorizer(const Matrix& matrix, const Options& options, Staging staging)
    : workers_(workers_for(matrix.n_nonzero_elements(), options)),
      max_memory_(options.max_memory),
      staging_(staging) {}

void Factorizer::analyse(const ScaledMatrix& a) {
  check_entries(a.matrix.n_nonzero_elements());
  check_memory("the direct method", costs_without_fill(a.matrix).bytes, max_memory_);
  tree_ = nullptr;
  analysed_.reset();
  prepare_heap_for(packed_of(a.matrix));
  Csr csr = a.matrix.to_csr();
  Coefficients values(a, std::exchange(csr.values, {}));
  Analysis analysis(std::move(csr), values, staging_, workers_);
  costs_.emplace(analysis, values.is_complex);
  analysed_ = {packed_of(a.matrix).slots, std::move(values), std::move(analysis)};
}

Coefficients Factorizer::prepare_tree(const ScaledMatrix& a) {
  if (tree_) {
    // The analysis relied on the symmetry and the zeros of the values that it had.
    if (Coefficients values(a, a.matrix.to_csr().values); tree_->fits(values, workers_)) return values;
  }
  if (!analysed_ || analysed_->slots.data() != packed_of(a.matrix).slots.data()) analyse(a);
  check_memory("the direct method", costs_->bytes, max_memory_);
  prepare_heap_for(packed_of(a.matrix));
  if (!analysed_->analysis.form.is_singular)
    tree_ = std::make_shared<const AssemblyTree>(analysed_->analysis, workers_);
  return std::move(std::exchange(analysed_, std::nullopt)->values);
}

bool Factorizer::is_quicker(const ScaledMatrix& a, const Demand& demand, double cycles,
                            SeparatorGuess separator) {
  const std::scoped_lock lock(mutex_);
  const double room = static_cast<double>(memory_limit(max_memory_)) / 2;
  const auto total = [&](const DirectCosts& costs) {
    const double columns = (demand.vectors + demand.block) / std::max(1.0, demand.factorizations);
    const bool saves = !needs_float64_ && costs.favours_float32(columns);
    return demand.factorizations *
               (costs.factorization - (saves ? costs.float32_saving - costs.refinement(columns) : 0)) +
           demand.vectors * costs.solve + costs.solves(demand.block);
  };
  if (!costs_) {
    const DirectCosts least = costs_without_fill(a.matrix);
    // In a mesh the guess is at worst twice too high, as where it cuts a beam on both sides.
    const double guess = std::clamp(
        (separator.is_network ? kMostTrustInNetwork : kMostTrustInGuess) * (least.ordering + total(least)),
        separator.is_mesh ? total(costs_for_separator(a.matrix, separator.size / 2)) : 0,
        total(costs_for_separator(a.matrix, separator.size)));
    if (least.ordering + guess > cycles || least.bytes > room ||
        a.matrix.n_nonzero_elements() > limits::kDirectEntries)
      return false;
    analyse(a);
  }
  return total(*costs_) < cycles && costs_->bytes <= room;
}

std::shared_ptr<const Multifrontal> Factorizer::factorize(const ScaledMatrix& a,
                                                          std::optional<double> columns) {
  const std::scoped_lock lock(mutex_);
  const Coefficients values = prepare_tree(a);
  if (!tree_) return nullptr;
  std::unique_ptr<Multifrontal> factors = [&] {
    const std::scoped_lock spare_lock(spare_mutex_);
    return std::move(spare_);
  }();
  needs_float64_ = needs_float64_ || !columns;
  for (;; needs_float64_ = true) {
    const DType precision =
        !needs_float64_ && costs_->favours_float32(*columns) ? DType::float32 : DType::float64;
    const bool is_reused = factors && factors->tree == tree_ && factors->precision == precision;
    if (!is_reused) {
      factors = nullptr;
      factors = Multifrontal::make(tree_, precision, values.is_complex, workers_, max_memory_);
    }
    const bool is_finite = factors->factorize(values);
    // A second set of values is likely to be followed by more.
    if (!is_reused) factors->trim();
    if (precision == DType::float64 || (is_finite && factors->zero_pivots == 0))
      return is_finite ? lend(std::move(factors)) : nullptr;
  }
}

std::shared_ptr<const Multifrontal> Factorizer::lend(std::unique_ptr<Multifrontal> factors) {
  return {factors.release(), [owner = weak_from_this()](Multifrontal* returned) {
            std::unique_ptr<Multifrontal> spare(returned);
            if (const std::shared_ptr<Factorizer> factorizer = owner.lock()) {
              const std::scoped_lock lock(factorizer->spare_mutex_);
              factorizer->spare_.swap(spare);
            }
          }};
}

DirectCosts Factorizer::costs() {
  const std::scoped_lock lock(mutex_);
  return *costs_;
}

std::shared_ptr<const Multifrontal> Factorization::for_solve(std::int64_t columns) {
  {
    const std::scoped_lock lock(mutex_);
    if (!factors_) factors_ = factorizer_->factorize(a_, std::max<std::int64_t>(columns, 1));
    if (*factors_ == nullptr || (*factors_)->precision == DType::float64) return *factors_;
    const DirectCosts costs = factorizer_->costs();
    refinement_cycles_ += costs.refinement(static_cast<double>(columns));
    if (refinement_cycles_ < costs.factorization) return *factors_;
  }
  return in_float64();
}

std::shared_ptr<const Multifrontal> Factorization::in_float64() {
  const std::scoped_lock lock(mutex_);
  if (!factors_ || (*factors_ && (*factors_)->precision != DType::float64)) {
    factors_.reset();
    factors_ = factorizer_->factorize(a_, std::nullopt);
  }
  return *factors_;
}

bool Factorization::is_made() {
  const std::scoped_lock lock(mutex_);
  return factors_.has_value();
}

}  // namespace plait::sparse
