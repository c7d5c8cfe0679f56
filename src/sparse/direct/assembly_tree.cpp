#include "sparse/direct/assembly_tree.hpp"

#include <numeric>

#include "base/interruption.hpp"
#include "sparse/direct/costs.hpp"

namespace plait::sparse {
namespace {

using Front = AssemblyTree::Front;

// What a front costs, in cycles. An entry of the factors weighs more than its time, since it takes memory and
// is read in every solve.
constexpr double kFrontCycles = 1000;
constexpr double kEntryCycles = 30;
constexpr double kContributionCycles = 2.5;

/// Whether the zeros that a child would bring to its parent's front cost less than a front of its own.
bool pays_to_merge(const Front& child, const Front& parent) {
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
    std::vector<Front> all(nodes);
    for (int node = 0; node < nodes; ++node) {
      all[node] = {0, analysis.compressed.graph.weights[tree.order[node]], tree.counts[node],
                   tree.parents[node]};
    }
    for (int node = 0; node < nodes; ++node) {
      Front& front = all[node];
      // The child with the widest border brings the fewest zeros, and has the first turn.
      int widest = front.first_child;
      for (int child = widest; child >= 0; child = all[child].next_sibling)
        widest = all[child].border > all[widest].border ? child : widest;
      const auto consider = [&](Front& child) {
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

/// A vertex is in the borders of the fronts on the paths from its earlier neighbours' up to its own.
void find_borders(AssemblyTree& tree, const Adjacency& graph, std::span<const int> vertices,
                  std::span<const int> front_of) {
  struct Cursor {
    std::int64_t next;  // in `borders`
    int last_vertex;
    int parent;
    int last_place;
  };
  std::vector<Cursor> cursors;
  cursors.reserve(tree.fronts.size());
  for (const Front& front : tree.fronts)
    cursors.push_back({front.border_start, -1, front.parent, front.pivots});
  for (int position = 0; const int vertex : vertices) {
    const int weight = graph.weights[vertex];
    const int own = front_of[vertex];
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
}

/// Sorts the matrix's entries by the fronts that take them.
void distribute_entries(AssemblyTree& tree, const Analysis& analysis) {
  const BlockForm& form = analysis.form;
  const std::vector<int> positions = inverse_of(tree.columns);
  const ops::CsrPattern pattern = analysis.pattern();
  auto& [starts, list] = tree.entries;
  starts.reserve(tree.size() + 1);
  list.resize((pattern.columns.size() + form.lone_entries.size() + tree.size()) / 2 + 1);
  std::vector<int> lone_starts(form.lone_entries.empty() ? 0 : tree.size() + 1);
  for (const BlockForm::LoneEntry& lone : form.lone_entries) ++lone_starts[lone.column + 1];
  std::partial_sum(lone_starts.begin(), lone_starts.end(), lone_starts.begin());

  int count = 0;
  std::vector<int> places(tree.size());
  for (const Front& front : tree.fronts) {
    for (int place = 0; place < front.pivots; ++place) places[front.first + place] = place;
    for (int place = front.pivots; const int position : tree.border_of(front)) places[position] = place++;
    for (int row = front.first; row < front.first + front.pivots; ++row) {
      // Each is written, and kept only if it is on this side, which spares a branch that cannot be predicted.
      const auto offer = [&](int column, int source, int mirror) {
        list[count] = {{source, mirror}, places[column]};
        count += column >= row ? 1 : 0;
      };
      const int i = tree.columns[row];
      for (auto at = static_cast<int>(pattern.starts[tree.rows[row]]);
           at < pattern.starts[tree.rows[row] + 1]; ++at) {
        const int j = pattern.columns[at];
        if (form.is_within_stage(i, j)) {
          offer(positions[j], at, form.mirrors[at]);
        } else if (positions[j] < row) {
          tree.couplings.list.push_back({at, positions[j]});
        } else {
          tree.zeros.push_back(at);
        }
      }
      for (int at = lone_starts.empty() ? 0 : lone_starts[i]; !lone_starts.empty() && at < lone_starts[i + 1];
           ++at)
        offer(positions[form.lone_entries[at].row], -1, form.lone_entries[at].entry);
      starts.push_back(count);
      if (!form.stages.empty()) tree.couplings.starts.push_back(static_cast<int>(tree.couplings.list.size()));
    }
  }
  list.resize(count);
}

}  // namespace

AssemblyTree::AssemblyTree(const Analysis& analysis) : symmetry(analysis.form.symmetry) {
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
  find_borders(*this, analysis.compressed.graph, vertices, front_of);
  poll_interruption();
  distribute_entries(*this, analysis);
}

bool AssemblyTree::fits(const Coefficients& values) const {
  if (std::ranges::any_of(zeros, [&](int entry) { return values.size(entry) != 0; })) return false;
  if (symmetry == Symmetry::none) return true;
  for (const Front& front : fronts) {
    for (int row = front.first; row < front.first + front.pivots; ++row) {
      for (const auto [sources, place] : entries.of(row)) {
        const auto [mirror, source] = std::minmax(sources[0], sources[1]);
        if (!values.mirrors(symmetry, source, mirror) &&
            !values.nearly_mirrors(symmetry, source, mirror, rows[row], columns[position_at(front, place)]))
          return false;
      }
    }
  }
  return true;
}

}  // namespace plait::sparse
