// The multifrontal method (Duff and Reid). A front is assembled from the matrix's entries and its children's
// contributions. An unknown that finds no safe pivot there is delayed: it joins the parent's front, ahead of
// the parent's own.
#include "sparse/direct/multifrontal.hpp"

#include <atomic>
#include <numeric>

#include "base/float_mode.hpp"
#include "base/interruption.hpp"
#include "base/machine.hpp"
#include "sparse/direct/schedule.hpp"
#include "sparse/matrix/import.hpp"

namespace plait::sparse {
namespace {

/// What has become of a front.
struct Outcome {
  std::int64_t values = 0;  ///< Where those of its first side begin. Those of the second follow.
  int summed = 0;
  int eliminated = 0;
  /// Those of each side in turn, as in FrontalMatrix. Empty if they are the front's own pivots, in order.
  std::vector<int> labels{};

  int delayed() const { return summed - eliminated; }
};

/// Refinement cannot be trusted to make up for more growth than this in the entries of an equilibrated
/// matrix.
constexpr double kMostGrowth = 1e6;

/// Ends a factorisation early.
struct Halt {
  enum class Cause : std::uint8_t { room, growth } cause;
};

/// Lists the indices of one side's supernodes.
void describe_side(ops::TriangularPattern& pattern, const AssemblyTree& tree, const SolveSchedule& schedule,
                   std::span<const Outcome> outcomes, int side) {
  pattern.unknowns = tree.size();
  pattern.supernodes.clear();
  pattern.indices.clear();
  pattern.indices.reserve(tree.size() + tree.borders.size());
  pattern.imports.clear();
  pattern.tasks.resize(1);
  pattern.levels.resize(1);
  // For each position: the last task that has met it, and its index there.
  std::vector<std::pair<int, int>> seen(
      schedule.task_ends.size() > schedule.level_ends.size() ? tree.size() : 0, {-1, 0});
  for (int task = 0, at = 0; const int level_end : schedule.level_ends) {
    const bool is_shared = level_end > task + 1;
    for (; task < level_end; ++task) {
      for (; at < schedule.task_ends[task]; ++at) {
        const AssemblyTree::Front& front = tree.fronts[schedule.fronts[at]];
        const Outcome& outcome = outcomes[schedule.fronts[at]];
        if (outcome.eliminated == 0) continue;
        ops::TriangularPattern::Supernode node{outcome.values, outcome.eliminated,
                                               outcome.summed + front.border};
        node.values += side * node.row_start(node.width);
        pattern.supernodes.push_back(node);
        for (int i = 0; i < outcome.summed; ++i) {
          const int position =
              outcome.labels.empty() ? front.first + i : outcome.labels[side * outcome.summed + i];
          pattern.indices.push_back(position);
          if (is_shared && i < outcome.eliminated) seen[position] = {task, position};
        }
        const std::span<const int> border = tree.border_of(front);
        pattern.indices.insert(pattern.indices.end(), border.begin(), border.end());
      }
      for (int& index : std::span(pattern.indices).subspan(pattern.tasks.back().index)) {
        if (!is_shared) break;
        if (seen[index].first != task) {
          seen[index] = {task, static_cast<int>(pattern.workspace_size())};
          pattern.imports.push_back(index);
        }
        index = seen[index].second;
      }
      pattern.end_task();
    }
    pattern.end_level();
  }
}

template <class T>
class MultifrontalOf final : public Multifrontal {
 public:
  MultifrontalOf(std::shared_ptr<const AssemblyTree> shared, const Workers& workers, std::size_t max_memory)
      : workers_(workers),
        max_memory_(max_memory),
        schedule_(*shared, contribution_sizes(*shared), workers.size()),
        solve_schedule_(*shared),
        outcomes_(shared->fronts.size()) {
    tree = factors_.tree = std::move(shared);
    precision = dtype_of<RealOf<T>>();
    factors_.stage_ends = solve_schedule_.stage_ends;
    factors_.pivots.resize(tree->size());
    factors_.couplings.resize(tree->couplings.size());
    for (const AssemblyTree::Front& front : tree->fronts) planned_values_ += tree->sides() * front.entries();
  }

  bool factorize(const Coefficients& values) override {
    take_scales(values);
    // Room that is not touched takes no memory, so there is some to spare for delayed pivots.
    const auto limit = static_cast<std::int64_t>(memory_limit(max_memory_) / sizeof(T)) - workspace_size();
    for (std::int64_t needed = planned_values_;;) {
      check_room(needed);
      if (needed > factors_.values.capacity()) {
        factors_.values = {};
        factors_.values.reserve(std::min(2 * needed + 1024, limit));
      }
      try {
        eliminate_all(values);
        break;
      } catch (const Halt& halt) {
        if (halt.cause == Halt::Cause::room) {
          needed = std::max(used_.load(), factors_.values.capacity() + 1);
        } else if (std::exchange(pivoting_, Pivoting::strict) == Pivoting::strict) {
          return false;
        }
      }
    }
    summarize();
    return true;
  }

  void trim() override {
    workspaces_ = decltype(workspaces_)();
    delayed_rows_ = decltype(delayed_rows_)();
    shelf_ = {};
  }

  void solve(const double* b, double* x, std::int64_t width, bool is_transposed) const override {
    factors_.solve(b, x, width, is_transposed, workers_);
  }

  const Factors<double>* real_factors() const override {
    if constexpr (std::is_same_v<T, double>) return &factors_;
    return nullptr;
  }

 private:
  using Front = AssemblyTree::Front;
  using Batch = FactorSchedule::Batch;

  struct Workspace {
    FrontalMatrix<T> matrix;
    Scratch<T> stack{};
    std::int64_t stack_size = 0;
    /// The part of the factors' values that is set aside for the batch.
    std::int64_t next_value = 0;
    std::int64_t end_value = 0;
  };

  static std::vector<std::int64_t> contribution_sizes(const AssemblyTree& tree) {
    std::vector<std::int64_t> sizes(tree.fronts.size());
    std::ranges::transform(tree.fronts, sizes.begin(), [&](const Front& front) {
      return tree.sides() * Contribution<T>::size_of(front.border);
    });
    return sizes;
  }

  std::int64_t workspace_size() const {
    std::int64_t stack = 0;
    for (const Batch& batch : schedule_.subtrees) stack = std::max(stack, batch.stack_size);
    return schedule_.shelf_size + std::max(stack, schedule_.top.stack_size) + (workers_.size() - 1) * stack;
  }

  void check_room(std::int64_t values) const {
    check_memory("the direct method", static_cast<double>(values + workspace_size()) * sizeof(T),
                 max_memory_);
  }

  void take_scales(const Coefficients& values) {
    std::vector<double>& rows = factors_.row_scales;
    std::vector<double>& columns = factors_.column_scales;
    rows.resize(tree->size());
    columns.resize(tree->size());
    for (int at = 0; at < tree->size(); ++at) {
      rows[at] = values.row_scales[tree->rows[at]] * (tree->row_scales.empty() ? 1 : tree->row_scales[at]);
      columns[at] =
          values.column_scales[tree->columns[at]] * (tree->row_scales.empty() ? 1 : tree->column_scales[at]);
      if (tree->sides() == 1) rows[at] = columns[at] = power_of_two_below(std::sqrt(rows[at] * columns[at]));
    }
    for (int row = 0, at = 0; at < std::ssize(factors_.couplings); ++row) {
      for (const auto [source, column] : tree->couplings_of(row))
        factors_.couplings[at++] = scaled(values, source, row, column);
    }
  }

  /// Zero for a source of -1.
  [[gnu::always_inline]] T scaled(const Coefficients& values, int source, int row, int column) const {
    return static_cast<T>(values.at<WideOf<T>>(std::max(source, 0)) *
                          if_so(source >= 0, factors_.row_scales[row]) * factors_.column_scales[column]);
  }

  void eliminate_all(const Coefficients& values) {
    while (std::ssize(workspaces_) < workers_.size())
      workspaces_.push_back({FrontalMatrix<T>(tree->symmetry)});
    delayed_rows_.resize(tree->fronts.size());
    shelf_.reserve(schedule_.shelf_size);
    has_moved_pivots_ = false;
    has_failed_ = false;
    used_ = tree->sides() * schedule_.top.first_entry;

    std::atomic<std::size_t> next = 0;
    workers_.run(std::min<std::int64_t>(workers_.size(), std::ssize(schedule_.subtrees)),
                 [&](std::int64_t thread) {
                   Workspace& space = workspaces_[thread];
                   for (std::size_t index = 0; (index = next++) < schedule_.subtrees.size();) {
                     space.next_value = tree->sides() * schedule_.subtrees[index].first_entry;
                     space.end_value = space.next_value + tree->sides() * schedule_.subtrees[index].entries;
                     eliminate_batch(values, schedule_.subtrees[index], space, nullptr);
                   }
                 });
    workspaces_[0].next_value = workspaces_[0].end_value = 0;
    eliminate_batch(values, schedule_.top, workspaces_[0], workers_.size() > 1 ? &workers_ : nullptr);
  }

  void eliminate_batch(const Coefficients& values, const Batch& batch, Workspace& space,
                       const Workers* helpers) {
    // Fill decays with distance, and some processors take a hundred cycles over each denormal.
    const FloatMode mode(/*flush_denormals=*/true);
    try {
      std::int64_t room = 0;
      int size = 0;
      for (const int index : batch.fronts) {
        const Front& front = tree->fronts[index];
        room = std::max(room, FrontalMatrix<T>::room_for(front.pivots, front.size()));
        size = std::max(size, front.size());
      }
      space.matrix.reserve(room, size);
      space.matrix.pivoting = pivoting_;
      space.matrix.growth = 0;
      space.stack.reserve(space.stack_size = batch.stack_size);
      for (const int index : batch.fronts) {
        if (has_failed_.load(std::memory_order_relaxed)) return;
        if (tree->fronts[index].size() > 64 || index % 64 == 0) poll_interruption();
        eliminate_front(values, index, space, helpers);
      }
    } catch (...) {
      has_failed_ = true;
      throw;
    }
  }

  Contribution<T> contribution_of(int index, const Workspace& space) const {
    const auto [store, offset] = schedule_.places[index];
    const std::int64_t order = tree->fronts[index].border;
    if (store == FactorSchedule::Store::shelf) return {shelf_.data() + offset, order};
    return {
        space.stack.data() + (store == FactorSchedule::Store::low_end ? offset : space.stack_size - offset),
        order};
  }

  template <class Visit>
  void for_each_child(const Front& front, const Visit& visit) const {
    for (int child = front.first_child; child >= 0; child = tree->fronts[child].next_sibling) visit(child);
  }

  void eliminate_front(const Coefficients& values, int index, Workspace& space, const Workers* helpers) {
    const Front& front = tree->fronts[index];
    FrontalMatrix<T>& matrix = space.matrix;
    int inherited = 0;
    for_each_child(front, [&](int child) { inherited += outcomes_[child].delayed(); });
    const int summed = inherited + front.pivots;
    if (inherited > 0) check_room(used_ + std::int64_t{tree->sides()} * summed * (summed + front.border));
    matrix.reset(summed, summed + front.border, helpers);
    for (int side = 0; side < tree->sides(); ++side) {
      matrix.labels[side].resize(summed);
      std::iota(matrix.labels[side].begin() + inherited, matrix.labels[side].end(), front.first);
    }
    if (inherited > 0) take_delayed_rows(front, inherited, matrix);

    const int held = matrix.is_whole() ? front.size() : front.pivots;
    matrix.for_each_band(held, 2.0 * held * front.size(), [&](int first, int end) {
      take_entries(values, front, first, std::min(end, front.pivots), inherited, matrix);
      for (int side = 0; side < tree->sides(); ++side) {
        add_children(front, side, first, end, space, {matrix.row(side, inherited + first), matrix.pitch()},
                     inherited);
      }
    });

    // The elimination writes the whole contribution, which spares clearing it.
    const Contribution<T> contribution = contribution_of(index, space);
    const int eliminated = matrix.eliminate(contribution);
    const bool has_grown = pivoting_ == Pivoting::lenient && matrix.growth > kMostGrowth;
    if (has_grown || (eliminated < summed && front.parent < 0)) throw Halt{Halt::Cause::growth};
    matrix.for_each_band(front.size() - held, 1.0 * front.border * front.border, [&](int first, int end) {
      for (int side = 0; side < tree->sides(); ++side) {
        add_children(front, side, front.pivots + first, front.pivots + end, space,
                     {contribution.row(side, first), Contribution<T>::pitch_at(front.border, first)},
                     -front.pivots);
      }
    });
    keep_factors(index, summed, eliminated, space);
    if (eliminated < summed) keep_delayed_rows(index, matrix);
  }

  /// Writes the matrix's entries in the rows whose places are from `first` to `end`. The values lie all over
  /// memory, so they are fetched ahead, and no branch depends on an entry.
  void take_entries(const Coefficients& values, const Front& front, int first, int end, int inherited,
                    const FrontalMatrix<T>& matrix) const {
    constexpr int kLead = 8;
    const std::array<const int*, 2> positions = {matrix.labels[0].data() + inherited,
                                                 tree->border_of(front).data()};
    const int sides = tree->sides();
    for (int place = first; place < end; ++place) {
      const int own = front.first + place;
      T* const upper = matrix.row(0, inherited + place) + inherited;
      T* const lower = matrix.row(sides - 1, inherited + place) + inherited;
      const int ahead = std::min(own + kLead, tree->size() - 1);
      if (const std::span later = tree->entries_of(ahead); !later.empty()) {
        for (const int source : later.back().sources)
          __builtin_prefetch(values.numbers + kParts<T> * std::max(source, 0));
      }
      for (const auto& [sources, column] : tree->entries_of(own)) {
        const int in_border = column >= front.pivots ? 1 : 0;
        const int other = positions[in_border][column - in_border * front.pivots];
        upper[column] = scaled(values, sources[0], own, other);
        if (sides == 2) lower[column] = scaled(values, sources[1], other, own);
      }
    }
  }

  /// Adds those rows of the children's contributions whose places are from `first` to `end`. The rows of
  /// `into` begin at the first, and its columns are places plus `shift`.
  void add_children(const Front& front, int side, int first, int end, const Workspace& space,
                    cpu::Rows<T> into, int shift) const {
    for_each_child(front, [&](int child) {
      const Contribution<T> from = contribution_of(child, space);
      const std::span places(tree->places_in_parent.data() + tree->fronts[child].border_start, from.order);
      const auto rows_before = [&](int place) {
        std::int64_t count = 0;
        if (from.order > kBandRows) return std::ranges::lower_bound(places, place) - places.begin();
        for (const int each : places) count += each < place ? 1 : 0;
        return count;
      };
      const std::int64_t last = end == front.size() ? from.order : rows_before(end);
      for (std::int64_t i = first == 0 ? 0 : rows_before(first), next = 0; i < last; i = next) {
        next = std::min(last, round_up(i + 1, kBandRows));
        kernels_.extend_add(
            {reals_of(from.row(side, i) + i), kParts<T> * Contribution<T>::pitch_at(from.order, i)}, next - i,
            places.subspan(i), {reals_of(into.data), kParts<T> * into.pitch}, -first, shift);
      }
    });
  }

  void take_delayed_rows(const Front& front, int inherited, FrontalMatrix<T>& matrix) {
    int first = 0;
    for_each_child(front, [&](int child) {
      const Outcome& outcome = outcomes_[child];
      const int count = outcome.delayed();
      const std::span places(tree->places_in_parent.data() + tree->fronts[child].border_start,
                             tree->fronts[child].border);
      const std::vector<T> rows = std::exchange(delayed_rows_[child], {});
      auto next = rows.begin();
      for (int side = 0; side < tree->sides(); ++side) {
        for (int i = 0; i < count; ++i) {
          matrix.labels[side][first + i] = outcome.labels[side * outcome.summed + outcome.eliminated + i];
          T* const row = matrix.row(side, first + i);
          for (int j = i; j < count; ++j) row[first + j] = *next++;
          for (const int place : places) row[inherited + place] = *next++;
        }
      }
      first += count;
    });
  }

  void keep_delayed_rows(int index, const FrontalMatrix<T>& matrix) {
    const Outcome& outcome = outcomes_[index];
    std::vector<T>& rows = delayed_rows_[index];
    rows.clear();
    for (int side = 0; side < tree->sides(); ++side) {
      for (int i = outcome.eliminated; i < outcome.summed; ++i)
        rows.insert(rows.end(), matrix.row(side, i) + i,
                    matrix.row(side, i) + outcome.summed + tree->fronts[index].border);
    }
  }

  void keep_factors(int index, int summed, int eliminated, Workspace& space) {
    const Front& front = tree->fronts[index];
    const FrontalMatrix<T>& matrix = space.matrix;
    const ops::TriangularPattern::Supernode node{0, eliminated, summed + front.border};
    const std::int64_t side_size = node.row_start(eliminated);
    const std::int64_t count = tree->sides() * side_size;
    Outcome& outcome = outcomes_[index];
    outcome.summed = summed;
    outcome.eliminated = eliminated;
    outcome.values = space.next_value + count <= space.end_value
                         ? std::exchange(space.next_value, space.next_value + count)
                         : used_.fetch_add(count, std::memory_order_relaxed);
    if (outcome.values + count > factors_.values.capacity()) throw Halt{Halt::Cause::room};

    outcome.labels.clear();
    if (matrix.has_swapped || summed != front.pivots || eliminated != summed) {
      has_moved_pivots_.store(true, std::memory_order_relaxed);
      for (int side = 0; side < tree->sides(); ++side)
        outcome.labels.insert(outcome.labels.end(), matrix.labels[side].begin(), matrix.labels[side].end());
    }
    const std::vector<int>& rows = matrix.labels[tree->sides() - 1];
    matrix.for_each_band(eliminated, static_cast<double>(count), [&](int first, int end) {
      for (int k = first; k < end; ++k) {
        const auto [diagonal, cross, partner] = matrix.pivot(k);
        factors_.pivots[matrix.labels[0][k]] = {{diagonal, cross, rows[partner]}, rows[k]};
      }
      T* const into = factors_.values.data() + outcome.values + node.row_start(first);
      for (int side = 0; side < tree->sides(); ++side)
        matrix.write_factors(side, first, end, into + side * side_size);
    });
  }

  void summarize() {
    // If no pivot has moved, the patterns are those of the analysis, and last from one set of values to the
    // next.
    for (int side = 0; side < tree->sides() && (has_moved_pivots_ || !has_plain_patterns_); ++side) {
      has_plain_patterns_ = false;
      describe_side(factors_.patterns[side], *tree, solve_schedule_, outcomes_, side);
      factors_.patterns[side].value_count = used_;
    }
    has_plain_patterns_ = !has_moved_pivots_;

    zero_pivots = 0;
    std::int64_t signs = 0;
    for (const auto& [inverse, row] : factors_.pivots) {
      if (inverse.partner != row) continue;
      zero_pivots += inverse.diagonal == T() ? 1 : 0;
      if (inverse.diagonal != T() && std::imag(inverse.diagonal) == 0)
        signs += std::real(inverse.diagonal) > 0 ? 1 : -1;
    }
    is_definite = tree->sides() == 1 && std::abs(signs) == tree->size();
  }

  cpu::EliminationKernels<RealOf<T>> kernels_ = cpu::pick<RealOf<T>>(cpu::elimination_kernels(kIsComplex<T>));
  Workers workers_;
  std::size_t max_memory_;
  FactorSchedule schedule_;
  SolveSchedule solve_schedule_;
  std::int64_t planned_values_ = 0;
  Factors<T> factors_;
  std::vector<Outcome> outcomes_;
  bool has_plain_patterns_ = false;
  Pivoting pivoting_ = Pivoting::lenient;  // which stays strict for later values

  std::vector<Workspace> workspaces_;
  Scratch<T> shelf_;
  std::vector<std::vector<T>> delayed_rows_;  // of each front, from their diagonals
  std::atomic<std::int64_t> used_ = 0;        // of the factors' values
  std::atomic<bool> has_moved_pivots_ = false;
  std::atomic<bool> has_failed_ = false;
};

}  // namespace

std::unique_ptr<Multifrontal> Multifrontal::make(std::shared_ptr<const AssemblyTree> tree, DType precision,
                                                 bool is_complex, const Workers& workers,
                                                 std::size_t max_memory) {
  return ops::visit_wide_float(precision, [&]<class Real>() -> std::unique_ptr<Multifrontal> {
    if (is_complex)
      return std::make_unique<MultifrontalOf<std::complex<Real>>>(std::move(tree), workers, max_memory);
    return std::make_unique<MultifrontalOf<Real>>(std::move(tree), workers, max_memory);
  });
}

}  // namespace plait::sparse
