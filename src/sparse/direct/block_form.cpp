#include "sparse/direct/block_form.hpp"

#include <atomic>
#include <numeric>

#include "base/interruption.hpp"

namespace plait::sparse {
namespace {

/// A diagonal entry is weak if it has less than this share of the largest in its row.
constexpr double kWeakShare = 0.01;
/// A pattern in which this share of the entries have mirror images is left as it is. A matching would spoil
/// that symmetry, and so bring far more fill than pivoting does.
constexpr double kNearlySymmetric = 0.9;
/// A block with this share of the unknowns leaves too few to be worth setting apart.
constexpr double kNearlyAll = 0.98;
constexpr std::int64_t kMostSingles = 300;

[[gnu::flatten]] std::vector<int> mirrors_in(const BlockForm& form, const ops::CsrPattern& pattern) {
  poll_interruption();
  const std::vector<int>& rows = form.matching.rows;
  std::vector<int> mirrors(pattern.columns.size(), -1);
  // Rows are visited in order, so each row's entries below the diagonal are asked for in order too.
  std::vector<int> next(pattern.starts.begin(), pattern.starts.end());
  for (int i = 0; i < pattern.cols; ++i) {
    // Those that have been asked for lie before the diagonal.
    for (int at = next[rows[i]], last = static_cast<int>(pattern.starts[rows[i] + 1]); at < last; ++at) {
      const int j = pattern.columns[at];
      if (j < i) continue;
      const std::int64_t end = pattern.starts[rows[j] + 1];
      int& twin = next[rows[j]];
      while (twin < end && pattern.columns[twin] < i) ++twin;
      if (twin == end || pattern.columns[twin] != i) continue;
      mirrors[at] = twin;
      mirrors[twin++] = at;
    }
  }
  return mirrors;
}

Symmetry symmetry_of(const BlockForm& form, const ops::CsrPattern& pattern, const Coefficients& values,
                     const Workers& workers) {
  const auto has = [&](Symmetry symmetry) {
    std::atomic<bool> holds = true;
    workers.share(
        pattern.cols, [&](int /*part*/, int i, int end_row) __attribute__((flatten)) {
          for (auto at = static_cast<int>(pattern.starts[i]), end = static_cast<int>(pattern.starts[end_row]);
               at < end; ++at) {
            if (values.mirrors(symmetry, at, form.mirrors[at])) continue;
            while (pattern.starts[i + 1] <= at) ++i;
            const int j = pattern.columns[at];
            if (!form.is_within_stage(i, j) || values.nearly_mirrors(symmetry, at, form.mirrors[at], i, j))
              continue;
            holds = false;
            return;
          }
        });
    return holds.load();
  };
  if (has(Symmetry::symmetric)) return Symmetry::symmetric;
  return values.is_complex && has(Symmetry::hermitian) ? Symmetry::hermitian : Symmetry::none;
}

/// Not if nearly all the unknowns are one block, and its pattern is too unsymmetric for its values to prove
/// symmetric. Entries that have mirror images show that in a breadth-first search, which is far quicker than
/// Tarjan's.
[[gnu::flatten]] bool may_gain_by_stages(const BlockForm& form, const ops::CsrPattern& pattern) {
  const auto lone = static_cast<double>(std::ranges::count(form.mirrors, -1));
  if (lone <= (1 - kNearlySymmetric) * static_cast<double>(std::ssize(form.mirrors) - pattern.cols))
    return true;
  const std::vector<int>& rows = form.matching.rows;
  std::vector<int> queue(pattern.cols + 1);
  std::vector<std::uint16_t> is_reached(pattern.cols);  // not bytes, which might alias all else
  queue[0] = static_cast<int>(
      std::ranges::max_element(rows, {}, [&](int row) { return pattern.row(row).size(); }) - rows.begin());
  is_reached[queue[0]] = 1;
  for (int done = 0, queued = 1; queued < kNearlyAll * static_cast<double>(pattern.cols); ++done) {
    if (done == queued) return true;
    const int row = rows[queue[done]];
    for (std::int64_t at = pattern.starts[row], end = pattern.starts[row + 1]; at < end; ++at) {
      // Each is written, and kept only if it is new, which spares a branch that cannot be predicted.
      const int j = queue[queued] = pattern.columns[at];
      const int is_new = (form.mirrors[at] >= 0 ? 1 : 0) & ~is_reached[j];
      is_reached[j] |= is_new;
      queued += is_new;
    }
  }
  return false;
}

/// Tarjan's strongly connected components, in the graph of which unknowns each row needs. A component's stage
/// is one more than the last that it needs.
[[gnu::flatten]] std::vector<int> stages_of(const BlockForm& form, const ops::CsrPattern& pattern,
                                            const Coefficients& values) {
  poll_interruption();
  struct Visit {
    int unknown;
    std::int64_t entry;
    int lowest;  // of the open unknowns that it reaches, by their places in `open`
    int stage;
  };
  constexpr int kDone = std::numeric_limits<int>::max();
  std::vector<int> stages(pattern.cols);
  std::vector<int> places(pattern.cols, -1);
  std::vector<int> open;
  std::vector<Visit> path;
  const auto enter = [&](int unknown) {
    places[unknown] = static_cast<int>(open.size());
    open.push_back(unknown);
    path.push_back({unknown, pattern.starts[form.matching.rows[unknown]], places[unknown], 0});
  };
  for (int root = 0; root < pattern.cols; ++root) {
    if (places[root] < 0) enter(root);
    while (!path.empty()) {
      Visit& visit = path.back();
      const std::int64_t end = pattern.starts[form.matching.rows[visit.unknown] + 1];
      for (; visit.entry < end; ++visit.entry) {
        if (values.size(visit.entry) == 0) continue;
        const int next = pattern.columns[visit.entry];
        if (places[next] < 0) break;
        visit.lowest = std::min(visit.lowest, places[next]);
        if (places[next] == kDone) visit.stage = std::max(visit.stage, stages[next] + 1);
      }
      if (visit.entry < end) {
        enter(pattern.columns[visit.entry]);
        continue;
      }
      const Visit done = visit;
      path.pop_back();
      if (done.lowest < places[done.unknown]) {
        path.back().lowest = std::min(path.back().lowest, done.lowest);
        path.back().stage = std::max(path.back().stage, done.stage);
        continue;
      }
      for (; std::ssize(open) > done.lowest; open.pop_back()) {
        places[open.back()] = kDone;
        stages[open.back()] = done.stage;
      }
    }
  }
  return std::ranges::any_of(stages, std::identity()) ? stages : std::vector<int>();
}

/// Calls `visit(column, size)` for each entry of a row, which has no size outside its stage.
template <class Visit>
[[gnu::always_inline]] inline void for_each_size(const BlockForm& form, const ops::CsrPattern& pattern,
                                                 const Coefficients& values, int i, const Visit& visit) {
  for (std::int64_t at = pattern.starts[i], end = pattern.starts[i + 1]; at < end; ++at) {
    const int j = pattern.columns[at];
    visit(j, form.is_within_stage(i, j) ? values.size(at) * values.column_scales[j] : 0);
  }
}

/// The first weak row from `i` on, or else the end.
[[gnu::flatten]] int next_weak_row(const BlockForm& form, const ops::CsrPattern& pattern,
                                   const Coefficients& values, int i) {
  for (; i < pattern.cols; ++i) {
    double diagonal = 0;
    double largest = 0;
    for_each_size(form, pattern, values, i, [&](int j, double size) {
      largest = std::max(largest, size);
      diagonal += if_so(j == i, size);
    });
    if (diagonal < kWeakShare * largest) break;
  }
  return i;
}

/// By a sample of the entries off the diagonal. One that is lost in rounding needs no mirror image.
bool is_nearly_symmetric(const ops::CsrPattern& pattern, const Coefficients& values) {
  constexpr std::uint64_t kSample = 500;
  constexpr std::uint32_t kGoldenStep = 0x9e3779b9;  // which falls in step with no stencil
  const std::uint64_t entries = pattern.columns.size();
  int count = 0;
  int lone = 0;
  for (std::uint32_t k = 0; k < std::min(kSample, entries); ++k) {
    const auto at = static_cast<int>(entries <= kSample ? k : std::uint32_t{k * kGoldenStep} * entries >> 32);
    const int i = static_cast<int>(std::ranges::upper_bound(pattern.starts, at) - pattern.starts.begin()) - 1;
    const int j = pattern.columns[at];
    count += i != j ? 1 : 0;
    lone += std::ranges::binary_search(pattern.row(j), i) ||
                    values.nearly_mirrors(Symmetry::symmetric, at, -1, i, j)
                ? 0
                : 1;
  }
  return lone <= (1 - kNearlySymmetric) * count;
}

/// Each weak unknown takes its largest neighbour that no other has taken. None comes before `first`.
std::vector<std::pair<int, int>> weak_pivots_of(const BlockForm& form, const ops::CsrPattern& pattern,
                                                const Coefficients& values, int first) {
  std::vector<std::pair<int, int>> pairs;
  std::vector<bool> is_taken(pattern.cols);
  for (int i = first; (i = next_weak_row(form, pattern, values, i)) < pattern.cols; ++i) {
    if (is_taken[i]) continue;
    double best = 0;
    int partner = i;
    for_each_size(form, pattern, values, i, [&](int j, double size) {
      if (j == i || size <= best || is_taken[j]) return;
      best = size;
      partner = j;
    });
    is_taken[i] = is_taken[partner] = true;
    pairs.emplace_back(i, partner);
  }
  return pairs;
}

[[gnu::flatten]] std::vector<BlockForm::LoneEntry> lone_entries_of(const BlockForm& form,
                                                                   const ops::CsrPattern& pattern) {
  const auto most = std::ranges::count(form.mirrors, -1);
  if (most == 0) return {};
  // Each is written, and kept only if it is lone, which spares a branch that cannot be predicted.
  std::vector<BlockForm::LoneEntry> found(most + 1);
  std::size_t count = 0;
  form.for_each_entry(pattern, [&](int i, int j, int entry) {
    found[count] = {i, j, entry};
    count += form.mirrors[entry] < 0 ? 1 : 0;
  });
  found.resize(count);
  std::erase_if(found, [&](const auto& lone) { return !form.is_within_stage(lone.row, lone.column); });

  std::vector<int> next(pattern.cols + 1);
  for (const BlockForm::LoneEntry& lone : found) ++next[lone.column + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  std::vector<BlockForm::LoneEntry> list(found.size());
  for (const BlockForm::LoneEntry& lone : found) list[next[lone.column]++] = lone;
  return list;
}

}  // namespace

BlockForm::BlockForm(const ops::CsrPattern& pattern, const Coefficients& values, Staging staging,
                     const Workers& workers)
    : matching{std::vector<int>(pattern.cols)} {
  std::iota(matching.rows.begin(), matching.rows.end(), 0);
  const int first_weak = next_weak_row(*this, pattern, values, 0);
  const bool is_matched = first_weak < pattern.cols && !is_nearly_symmetric(pattern, values);
  if (is_matched) {
    std::optional<Matching> found = find_matching(pattern, values);
    is_singular = !found;
    if (is_singular) return;
    matching = std::move(*found);
  }
  mirrors = mirrors_in(*this, pattern);
  if (!is_matched) symmetry = symmetry_of(*this, pattern, values, workers);
  if (symmetry == Symmetry::none && staging == Staging::several && may_gain_by_stages(*this, pattern))
    stages = stages_of(*this, pattern, values);
  lone_entries = lone_entries_of(*this, pattern);
  if (is_matched) return;
  // Rows that only fix a value are a stage of their own, and may leave a symmetric one behind.
  if (!stages.empty()) symmetry = symmetry_of(*this, pattern, values, workers);
  weak_pivots = weak_pivots_of(*this, pattern, values, first_weak);
  // Those that have no partner may all be delayed into one dense front, only to prove singular there.
  const auto is_single = [](const std::pair<int, int>& pair) { return pair.first == pair.second; };
  if (std::ranges::count_if(weak_pivots, is_single) > kMostSingles)
    is_singular = !find_matching(pattern, values);
  if (is_singular) weak_pivots.clear();
}

}  // namespace plait::sparse
