#include "sparse/direct/assembly_tree.hpp"

#include <atomic>
#include <numeric>
#include <ranges>

#include "base/interruption.hpp"
#include "sparse/direct/costs.hpp"

namespace plait::sparse {
namespace {

using Front = AssemblyTree::Front;

// What a front costs, in cycles. An entry of the factors weighs more than its time, since it takes memory and
// is read in every solve.
constexpr double kFrontCycles = 300;
constexpr double kEntryCycles = 30;
constexpr double kContributionCycles = 2.5;

/// Whether the zeros that a child would bring to its parent's front cost less than a front of its own.
[[gnu::always_inline]] inline bool pays_to_merge(const Front& child, const Front& parent) {
  const double zeros = static_cast<double>(child.pivots) * (parent.size() - child.border);
  const double flops = flops_of(child.pivots, parent.size()) - flops_of(child.pivots, child.border);
  const double contribution = 0.5 * child.border * (child.border + 8);
  return zeros * kEntryCycles + flops / kFlopsPerCycle < kFrontCycles + contribution * kContributionCycles;
}

/// The fronts in postorder, and the front of each node of the elimination tree.
struct Amalgamation {
  explicit Amalgamation(const Analysis& analysis) : front_of(analysis.tree.order.size()) {
    const EliminationTree& tree = analysis.tree;
    const int nodes = static_cast<int>(tree.order.size());
    std::vector<Front> all;
    all.reserve(nodes);
    for (int node = 0; node < nodes; ++node) {
      all.push_back(
          {0, analysis.compressed.graph.weights[tree.order[node]], tree.counts[node], tree.parents[node]});
    }
    for (int node = 0; node < nodes; ++node) {
      Front& front = all[node];
      // The child with the widest border brings the fewest zeros, and has the first turn.
      int widest = front.first_child;
      for (int child = widest; child >= 0; child = all[child].next_sibling)
        widest = all[child].border > all[widest].border ? child : widest;
      const auto consider = [&](Front & child) __attribute__((always_inline)) {
        if (pays_to_merge(child, front)) front.pivots += std::exchange(child.pivots, 0);
      };
      if (widest >= 0) consider(all[widest]);
      for (int child = front.first_child; child >= 0; child = all[child].next_sibling) {
        if (child != widest) consider(all[child]);
      }
      if (front.parent >= 0) front.next_sibling = std::exchange(all[front.parent].first_child, node);
    }

    // The nodes that are left are still in postorder. A stable sort keeps each tree together.
    std::vector<int> kept;
    for (int node = 0; node < nodes; ++node) {
      if (all[node].pivots > 0) kept.push_back(node);
    }
    std::vector<int> stages(nodes);
    for (int unknown = 0; unknown < std::ssize(analysis.form.stages); ++unknown)
      stages[analysis.compressed.vertex_of[unknown]] = analysis.form.stages[unknown];
    const auto stage_of = [&](int node) { return stages[tree.order[node]]; };
    if (!analysis.form.stages.empty()) std::ranges::stable_sort(kept, {}, stage_of);

    for (int index = 0; index < std::ssize(kept); ++index) {
      front_of[kept[index]] = index;
      if (index + 1 == std::ssize(kept) || stage_of(kept[index + 1]) != stage_of(kept[index]))
        stage_ends.push_back(index + 1);
    }
    for (int node = nodes - 1; node >= 0; --node) {
      if (all[node].pivots == 0) front_of[node] = front_of[all[node].parent];
    }
    fronts.reserve(kept.size());
    for (const int node : kept) {
      const Front& front = all[node];
      fronts.push_back({0, front.pivots, front.border, front.parent >= 0 ? front_of[front.parent] : -1});
    }
  }

  std::vector<Front> fronts;
  std::vector<int> stage_ends;
  std::vector<int> front_of;
};

/// A vertex is in the borders of the fronts on the paths from its earlier neighbours' up to its own. Those of
/// each front begin at `starts` among the `vertices`.
void find_borders(AssemblyTree& tree, const Adjacency& graph, std::span<const int> vertices,
                  std::span<const int> starts, std::span<const int> front_of, const Workers& workers) {
  struct Cursor {
    std::int64_t next;  // in `borders`
    int last_vertex;
    int parent;
    int last_place;
    int first_descendant;
  };
  std::vector<Cursor> cursors;
  cursors.reserve(tree.fronts.size());
  for (const Front& front : tree.fronts) {
    const int own = static_cast<int>(cursors.size());
    cursors.push_back({front.border_start, -1, front.parent, front.pivots,
                       front.first_child >= 0 ? cursors[front.first_child].first_descendant : own});
  }
  const auto add_pivots_of = [&](int own) __attribute__((noinline)) {
    constexpr int kLead = 6;
    for (int at = starts[own], position = tree.fronts[own].first; at < starts[own + 1]; ++at) {
      if (at + kLead < std::ssize(vertices)) __builtin_prefetch(graph.of(vertices[at + kLead]).data());
      const int vertex = vertices[at];
      const int weight = graph.weights[vertex];
      for (const int other : graph.of(vertex)) {
        for (int index = front_of[other]; index < own && cursors[index].last_vertex != vertex;) {
          Cursor& cursor = cursors[index];
          cursor.last_vertex = vertex;
          index = cursor.parent;
          int place = cursors[index].last_place - (cursors[index].last_vertex == vertex ? weight : 0);
          if (index == own) place = position - tree.fronts[own].first;
          for (int i = 0; i < weight; ++i, ++cursor.next) {
            tree.borders[cursor.next] = position + i;
            tree.places_in_parent[cursor.next] = place + i;
          }
          cursor.last_place += weight;
        }
      }
      position += weight;
    }
  };
  // A thread takes the subtrees that lie wholly in its part. The fronts above those come after.
  std::vector<std::vector<int>> above(workers.parts_of(std::ssize(cursors)));
  workers.share(std::ssize(cursors), [&](int part, int first, int end) {
    for (int own = first; own < end; ++own) {
      if (cursors[own].first_descendant < first) {
        above[part].push_back(own);
      } else {
        add_pivots_of(own);
      }
    }
  });
  for (const std::vector<int>& fronts : above) std::ranges::for_each(fronts, add_pivots_of);
}

/// Sorts the matrix's entries within stages by the fronts that take them.
void distribute_entries(AssemblyTree& tree, const Analysis& analysis, std::span<const int> positions,
                        const Workers& workers) {
  const BlockForm& form = analysis.form;
  const ops::CsrPattern pattern = analysis.pattern();
  std::vector<int> lone_starts(form.lone_entries.empty() ? 0 : tree.size() + 1);
  for (const BlockForm::LoneEntry& lone : form.lone_entries) ++lone_starts[lone.column + 1];
  std::partial_sum(lone_starts.begin(), lone_starts.end(), lone_starts.begin());
  const auto lone_entries_in = [&](int column) {
    const std::span all(form.lone_entries);
    return all.empty() ? all
                       : all.subspan(lone_starts[column], lone_starts[column + 1] - lone_starts[column]);
  };

  // Each part has room for all the entries of its rows, and touches about half.
  tree.entries.resize(pattern.columns.size() + form.lone_entries.size());
  tree.entry_ranges.resize(tree.size());
  std::atomic<int> taken = 0;
  workers.share(
      std::ssize(tree.fronts), [&](int /*part*/, int first, int end) __attribute__((flatten)) {
        constexpr int kLead = 6;
        if (first == end) return;
        const std::span fronts = std::span(tree.fronts).subspan(first, end - first);
        std::size_t room = 0;
        for (int row = fronts.front().first; row < fronts.back().first + fronts.back().pivots; ++row)
          room += pattern.row(tree.rows[row]).size() + lone_entries_in(tree.columns[row]).size();
        int count = taken.fetch_add(static_cast<int>(room));
        std::vector<int> places(tree.size());
        for (const Front& front : fronts) {
          for (int place = 0; place < front.pivots; ++place) places[front.first + place] = place;
          for (int place = front.pivots; const int position : tree.border_of(front))
            places[position] = place++;
          for (int row = front.first; row < front.first + front.pivots; ++row) {
            const std::int64_t ahead = pattern.starts[tree.rows[std::min(row + kLead, tree.size() - 1)]];
            __builtin_prefetch(pattern.columns.data() + ahead);
            __builtin_prefetch(form.mirrors.data() + ahead);
            // Each is written, and kept only if it is on this side, which spares a branch that cannot be
            // predicted.
            const auto offer = [&](int column, int source, int mirror) {
              tree.entries[count] = {{source, mirror}, places[column]};
              count += column >= row ? 1 : 0;
            };
            const int i = tree.columns[row];
            const int start = count;
            for (auto at = static_cast<int>(pattern.starts[tree.rows[row]]),
                      last = static_cast<int>(pattern.starts[tree.rows[row] + 1]);
                 at < last; ++at) {
              const int j = pattern.columns[at];
              if (form.is_within_stage(i, j)) offer(positions[j], at, form.mirrors[at]);
            }
            for (const BlockForm::LoneEntry& lone : lone_entries_in(i))
              offer(positions[lone.row], -1, lone.entry);
            tree.entry_ranges[row] = {start, count};
          }
        }
      });
}

/// Lists the entries between stages.
[[gnu::flatten]] void find_couplings(AssemblyTree& tree, const Analysis& analysis,
                                     std::span<const int> positions) {
  const BlockForm& form = analysis.form;
  if (form.stages.empty()) return;
  std::vector<std::pair<int, AssemblyTree::Coupling>> found;
  tree.coupling_starts.resize(tree.size() + 1);
  form.for_each_entry(analysis.pattern(), [&](int i, int j, int entry) {
    if (form.stages[j] > form.stages[i]) tree.zeros.push_back(entry);
    if (form.stages[j] >= form.stages[i]) return;
    found.push_back({positions[i], {entry, positions[j]}});
    ++tree.coupling_starts[positions[i]];
  });
  std::partial_sum(tree.coupling_starts.begin(), tree.coupling_starts.end(), tree.coupling_starts.begin());
  tree.couplings.resize(found.size());
  for (const auto& [row, coupling] : std::views::reverse(found))
    tree.couplings[--tree.coupling_starts[row]] = coupling;
}

}  // namespace

AssemblyTree::AssemblyTree(const Analysis& analysis, const Workers& workers)
    : symmetry(analysis.form.symmetry) {
  Amalgamation merged(analysis);
  fronts = std::move(merged.fronts);
  stage_ends = std::move(merged.stage_ends);
  std::int64_t border_count = 0;
  for (int position = 0; Front & front : fronts) {
    front.first = std::exchange(position, position + front.pivots);
    front.border_start = std::exchange(border_count, border_count + front.border);
  }
  for (int index = static_cast<int>(fronts.size()) - 1; index >= 0; --index) {
    if (Front& front = fronts[index]; front.parent >= 0)
      front.next_sibling = std::exchange(fronts[front.parent].first_child, index);
  }

  const std::vector<int>& order = analysis.tree.order;
  std::vector<int> next(fronts.size() + 1);
  for (const int front : merged.front_of) ++next[front + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  const std::vector<int> starts = next;
  std::vector<int> vertices(order.size());
  std::vector<int> front_of(order.size());
  for (std::size_t node = 0; node < order.size(); ++node) {
    vertices[next[merged.front_of[node]]++] = order[node];
    front_of[order[node]] = merged.front_of[node];
  }

  const Matching& matching = analysis.form.matching;
  columns = analysis.unknowns_of(vertices);
  rows.reserve(columns.size());
  for (const int column : columns) {
    rows.push_back(matching.rows[column]);
    if (matching.row_scales.empty()) continue;
    row_scales.push_back(matching.row_scales[rows.back()]);
    column_scales.push_back(matching.column_scales[column]);
  }
  poll_interruption();
  borders.resize(border_count);
  places_in_parent.resize(border_count);
  find_borders(*this, analysis.compressed.graph, vertices, starts, front_of, workers);
  poll_interruption();
  const std::vector<int> positions = inverse_of(columns);
  distribute_entries(*this, analysis, positions, workers);
  find_couplings(*this, analysis, positions);
}

bool AssemblyTree::fits(const Coefficients& values, const Workers& workers) const {
  if (std::ranges::any_of(zeros, [&](int entry) { return values.size(entry) != 0; })) return false;
  if (symmetry == Symmetry::none) return true;
  std::atomic<bool> is_mirrored = true;
  workers.share(std::ssize(fronts), [&](int /*part*/, int first, int end) {
    for (const Front& front : std::span(fronts).subspan(first, end - first)) {
      for (int row = front.first; row < front.first + front.pivots; ++row) {
        for (const auto [sources, place] : entries_of(row)) {
          const auto [mirror, source] = std::minmax(sources[0], sources[1]);
          if (values.mirrors(symmetry, source, mirror) ||
              values.nearly_mirrors(symmetry, source, mirror, rows[row], columns[position_at(front, place)]))
            continue;
          is_mirrored = false;
          return;
        }
      }
    }
  });
  return is_mirrored;
}

}  // namespace plait::sparse
