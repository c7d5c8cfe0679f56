#include <algorithm>
#include <map>

#include "base/fail.hpp"
#include "graph/vertices.hpp"

namespace plait::graph {
namespace {

/// A field's use of elements [begin, end) of some Source.
struct Use {
  std::int64_t begin = 0;
  std::int64_t end = 0;
  std::size_t vertex = 0;
  std::uint32_t field = 0;
  bool writes = false;
};

/// Calls `visit(vertex, field's index, field, run)` on all that is connected. Refuses a field that is not.
template <class Visit>
void for_each_run(const Vertices& vertices, const Visit& visit) {
  for (std::size_t vertex = 0; vertex < vertices.size(); ++vertex) {
    const std::vector<VertexField>& fields = vertices.type(vertex).fields;
    for (std::uint32_t index = 0; index < fields.size(); ++index) {
      if (fields[index].role == VertexField::Role::own) continue;
      const auto [first, count] = vertices.field(vertex, index);
      if (count < 0) fail("{} is not connected", vertices.describe(vertex, index));
      for (std::int64_t span = 0; span < count; ++span) {
        for (const Run& run : vertices.runs(first + span)) visit(vertex, index, fields[index], run);
      }
    }
  }
}

/// On a tile machine, the InOut fields of one tile's vertices are the same memory, and programs rely on that.
bool may_share(const Vertices& vertices, const Use& a, const Use& b) {
  const auto is_in_out = [&](const Use& use) {
    return vertices.type(use.vertex).fields[use.field].role == VertexField::Role::in_out;
  };
  const int tile = vertices[a.vertex].tile;
  return a.vertex != b.vertex && tile != ir::VertexSet::kNoTile && tile == vertices[b.vertex].tile &&
         is_in_out(a) && is_in_out(b);
}

/// Finds overlaps among the uses of one Source, by a sweep line that keeps the uses that end last.
void check_uses(const Vertices& vertices, Source& source, std::vector<Use>& uses,
                std::set<std::size_t>& sharers) {
  const auto check = [&](const Use& earlier, const Use& use) {
    const bool both_write = earlier.writes && use.writes;
    if (earlier.end <= use.begin || (earlier.vertex == use.vertex && !both_write)) return;
    if (may_share(vertices, earlier, use)) return sharers.insert({earlier.vertex, use.vertex});
    const auto& [writer, other] = earlier.writes ? std::tie(earlier, use) : std::tie(use, earlier);
    fail("{} writes {}, which {} {}", vertices.describe(writer.vertex, writer.field),
         Run{&source, use.begin, 1, std::min(earlier.end, use.end) - use.begin}.describe(),
         vertices.describe(other.vertex, other.field), both_write ? "also writes" : "reads");
  };

  if (!std::ranges::is_sorted(uses, {}, &Use::begin)) std::ranges::stable_sort(uses, {}, &Use::begin);
  Use write;
  Use read;
  Use other_read;  // by another vertex than `read`, since a vertex may read what it writes
  for (const Use& use : uses) {
    check(write, use);
    if (use.writes) {
      check(read, use);
      check(other_read, use);
      if (use.end > write.end) write = use;
    } else if (use.end > read.end) {
      if (use.vertex != read.vertex) other_read = read;
      read = use;
    } else if (use.end > other_read.end && use.vertex != read.vertex) {
      other_read = use;
    }
  }
}

}  // namespace

std::set<std::size_t> check_hazards(const Vertices& vertices) {
  const auto by_number = [](const Source* a, const Source* b) { return a->number < b->number; };
  std::map<Source*, std::vector<Use>, decltype(by_number)> uses;
  for_each_run(vertices, [&](std::size_t /*vertex*/, std::uint32_t /*index*/, const VertexField& field,
                             const Run& run) {
    if (writes(field)) uses[run.source];
  });
  for_each_run(vertices,
               [&](std::size_t vertex, std::uint32_t index, const VertexField& field, const Run& run) {
                 const auto written = uses.find(run.source);
                 if (written == uses.end()) return;
                 run.for_each_range([&](std::int64_t begin, std::int64_t end) {
                   written->second.push_back({begin, end, vertex, index, writes(field)});
                 });
               });
  std::set<std::size_t> sharers;
  for (auto& [source, list] : uses) check_uses(vertices, *source, list, sharers);
  return sharers;
}

}  // namespace plait::graph
