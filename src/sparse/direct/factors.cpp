#include "sparse/direct/factors.hpp"

#include <atomic>

#include "kernels/substitution.hpp"

namespace plait::sparse {
namespace {

/// The kernel for blocks takes about as long as that for vectors does for this many.
constexpr std::int64_t kFewestForBlock = 3;

/// Takes some right-hand sides through the factors together.
template <class T, bool kIsBlock>
class Substituter {
 public:
  using Real = RealOf<T>;
  using Wide = WideOf<T>;

  static cpu::Substitution<Real> kernel() {
    const auto all = cpu::pick<Real>(cpu::substitution_kernels());
    if (kIsComplex<T>) return kIsBlock ? all.complex_block : all.complex_vector;
    return kIsBlock ? all.block : all.vector;
  }

  Substituter(const Factors<T>& factors, bool is_transposed, const Workers& workers)
      : factors_(&factors),
        tree_(factors.tree.get()),
        is_transposed_(is_transposed),
        workers_(&workers),
        forward_(&factors.patterns[is_transposed ? 0 : tree_->sides() - 1]),
        backward_(&factors.patterns[is_transposed ? tree_->sides() - 1 : 0]),
        z_(allocate(forward_->workspace_size() * kernel_.numbers * sizeof(Real))),
        y_(allocate(backward_->workspace_size() * kernel_.numbers * sizeof(Real))) {}

  std::int64_t lanes() const { return kIsBlock ? kernel_.numbers / kParts<T> : 1; }

  /// `b` and `x` have rows of `pitch`, of which this takes the first `count`.
  void solve(const Wide* b, Wide* x, std::int64_t pitch, std::int64_t count) {
    const auto& f = *factors_;
    const std::vector<int>& sources = is_transposed_ ? tree_->columns : tree_->rows;
    const std::vector<int>& targets = is_transposed_ ? tree_->rows : tree_->columns;
    const std::vector<double>& before = is_transposed_ ? f.column_scales : f.row_scales;
    const std::vector<double>& after = is_transposed_ ? f.row_scales : f.column_scales;
    // float32 has not the range for every right-hand side.
    std::array<double, kMostLanes> sizes;
    sizes.fill(std::is_same_v<Real, float> ? 0 : 1);
    if constexpr (std::is_same_v<Real, float>) {
      for_each_row(b, sources, pitch, count, [&](int at, const Wide* row, auto lane) {
        sizes[lane] = std::max(sizes[lane], before[at] * magnitude(row[lane]));
      });
    }
    std::array<double, kMostLanes> inverses;
    std::ranges::transform(sizes, inverses.begin(), inverse_power_of_two);
    std::ranges::transform(sizes, sizes.begin(), power_of_two_below);

    if (count < lanes()) std::fill_n(z(), tree_->size() * kernel_.numbers, 0);
    for_each_row(b, sources, pitch, count, [&, into = z()](int at, const Wide* row, auto lane) {
      set(into, at, lane, static_cast<T>(row[lane] * before[at] * inverses[lane]));
    });
    const int stages = static_cast<int>(f.stage_ends.size());
    for (int turn = 0; turn < stages; ++turn) solve_stage(is_transposed_ ? stages - 1 - turn : turn);
    for_each_row(x, targets, pitch, count, [&, from = y()](int at, Wide* row, auto lane) {
      row[lane] = static_cast<Wide>(get(from, at, lane)) * after[at] * sizes[lane];
    });
  }

 private:
  static constexpr std::size_t kMostLanes = kIsBlock ? 2 * kPerLine<Real> : 1;

  /// Calls `visit(position, row, lane)` for the first `count` elements of the caller's rows.
  template <class Element, class Visit>
  void for_each_row(Element* rows, std::span<const int> order, std::int64_t pitch, std::int64_t count,
                    const Visit& visit) const {
    constexpr int kLead = 12;
    for (int at = 0; at < std::ssize(order); ++at) {
      for (std::int64_t lane = 0; kIsBlock && at + kLead < std::ssize(order) && lane < count;
           lane += kPerLine<Wide>)
        __builtin_prefetch(rows + order[at + kLead] * pitch + lane);
      Element* const row = rows + order[at] * pitch;
      for (std::int64_t lane = 0; lane < (kIsBlock ? count : 1); ++lane) visit(at, row, lane);
    }
  }

  Real* z() const { return reinterpret_cast<Real*>(z_.get()); }
  Real* y() const { return reinterpret_cast<Real*>(y_.get()); }

  T get(const Real* from, std::int64_t at, std::int64_t lane) const {
    if constexpr (kIsComplex<T>) {
      return {from[2 * at * lanes() + lane], from[(2 * at + 1) * lanes() + lane]};
    } else {
      return from[at * lanes() + lane];
    }
  }

  void set(Real* into, std::int64_t at, std::int64_t lane, T value) const {
    into[kParts<T> * at * lanes() + lane] = std::real(value);
    if constexpr (kIsComplex<T>) into[(2 * at + 1) * lanes() + lane] = value.imag();
  }

  void solve_stage(int stage) {
    const auto& f = *factors_;
    const int first_level = stage > 0 ? f.stage_ends[stage - 1] : 0;
    const int first = tree_->fronts[stage > 0 ? tree_->stage_ends[stage - 1] : 0].first;
    const AssemblyTree::Front& last = tree_->fronts[tree_->stage_ends[stage] - 1];
    const int end = last.first + last.pivots;
    // In a Hermitian matrix L is the conjugate of U', so conjugate vectors go through U'.
    const bool conjugates = kIsComplex<T> && tree_->symmetry == Symmetry::hermitian;
    const auto conjugate = [&](Real* vectors) {
      for (int at = first; conjugates && at < end; ++at) {
        for (std::int64_t lane = 0; lane < lanes(); ++lane)
          set(vectors, at, lane, conjugate_if(true, get(vectors, at, lane)));
      }
    };

    if (!is_transposed_) {
      couple(first, end);
      conjugate(z());
    }
    for (int level = first_level; level < f.stage_ends[stage]; ++level) {
      run_level(kernel_.solve_transposed, *forward_, level, z());
      kernel_.add_imports(*forward_, level, z());
    }
    for (int at = first; at < end; ++at) {
      const InversePivot<T> inverse = f.pivots[at].inverse;
      const int row = f.pivots[at].row;
      const auto term = [&](T factor, int from, std::int64_t lane) {
        return times(factor, conjugate_if(conjugates, get(z(), from, lane)));
      };
      const int from = is_transposed_ ? at : row;
      const int into = is_transposed_ ? row : at;
      for (std::int64_t lane = 0; lane < lanes(); ++lane)
        set(y(), into, lane, term(inverse.diagonal, from, lane));
      for (std::int64_t lane = 0; inverse.partner != row && lane < lanes(); ++lane)
        set(y(), into, lane, get(y(), into, lane) + term(inverse.cross, inverse.partner, lane));
    }
    for (int level = f.stage_ends[stage] - 1; level >= first_level; --level)
      run_level(kernel_.solve, *backward_, level, y());
    if (is_transposed_) {
      conjugate(y());
      couple(first, end);
    }
  }

  /// Moves the terms of unknowns that have been found to the right-hand side.
  void couple(int first, int end) {
    if (factors_->couplings.empty()) return;
    const T* value = factors_->couplings.data() + tree_->coupling_starts[first];
    for (int row = first; row < end; ++row) {
      for (const auto& entry : tree_->couplings_of(row)) {
        const int from = is_transposed_ ? row : entry.column;
        const int into = is_transposed_ ? entry.column : row;
        for (std::int64_t lane = 0; lane < lanes(); ++lane)
          set(z(), into, lane, get(z(), into, lane) - times(*value, get(y(), from, lane)));
        ++value;
      }
    }
  }

  void run_level(cpu::SubstitutionKernel<Real> run, const ops::TriangularPattern& pattern, int level,
                 Real* vectors) const {
    const Real* const values = reals_of(factors_->values.data());
    const std::int64_t first = pattern.levels[level];
    const std::int64_t tasks = pattern.levels[level + 1] - first;
    if (tasks == 1) return run(pattern, first, values, vectors);
    workers_->run(tasks, [&](std::int64_t task) { run(pattern, first + task, values, vectors); });
  }

  const Factors<T>* factors_;
  const AssemblyTree* tree_;
  bool is_transposed_;
  const Workers* workers_;
  cpu::Substitution<Real> kernel_ = kernel();
  const ops::TriangularPattern* forward_;
  const ops::TriangularPattern* backward_;
  Buffer z_;  // the right-hand sides, on their way through the first factor
  Buffer y_;  // the solutions
};

}  // namespace

template <class T>
void Factors<T>::solve(const double* b, double* x, std::int64_t width, bool is_transposed,
                       const Workers& workers) const {
  const auto solve_by = [&]<bool kIsBlock>() {
    using Way = Substituter<T, kIsBlock>;
    const std::int64_t lanes = Way::kernel().numbers / kParts<T>;
    // A thread with right-hand sides of its own waits for no other.
    const int threads = width >= lanes * workers.size() ? workers.size() : 1;
    const Workers alone(1);
    std::atomic<std::int64_t> next = 0;
    workers.run(threads, [&](std::int64_t /*thread*/) {
      Way way(*this, is_transposed, threads > 1 ? alone : workers);
      for (std::int64_t first = 0; (first = next.fetch_add(lanes)) < width;) {
        way.solve(reinterpret_cast<const WideOf<T>*>(b) + first, reinterpret_cast<WideOf<T>*>(x) + first,
                  width, std::min(lanes, width - first));
      }
    });
  };
  if (width < kFewestForBlock) return solve_by.template operator()<false>();
  solve_by.template operator()<true>();
}

template struct Factors<float>;
template struct Factors<double>;
template struct Factors<std::complex<float>>;
template struct Factors<std::complex<double>>;

}  // namespace plait::sparse
