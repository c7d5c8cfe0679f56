#include "backends/model/costs.hpp"

#include <cmath>
#include <map>
#include <set>
#include <tuple>

#include "ir/vertex_set.hpp"
#include "ops/movement.hpp"

namespace plait::model {
namespace {

using Placement = ir::Bag::Placement;

constexpr std::int64_t kLeastBytesPerTile = 128;
/// A tile moves a 64-bit word of its own memory, or does two 32-bit multiply-adds, in a cycle.
constexpr std::int64_t kLocalBytesPerCycle = 8;
constexpr double kFlopsPerCycle = 4;

std::int64_t bytes_of(const ir::Bag& bag, std::int64_t elements) {
  return elements * static_cast<std::int64_t>(size_of(bag.dtype()));
}

/// The distinct bytes that each tile sends, or receives.
class Traffic {
 public:
  struct Bytes {
    int tile;
    std::size_t bag;
    std::int64_t begin;
    std::int64_t end;
  };

  Traffic(const TileMachine& machine, bool may_repeat) : may_repeat_(may_repeat), counted_(machine.tiles) {}

  void add(const Bytes& range) {
    if (!may_repeat_) {
      counted_[range.tile] += range.end - range.begin;
      return;
    }
    ranges_.push_back(range);
    if (ranges_.size() >= merge_at_) merge();
  }

  std::vector<std::size_t> totals() {
    merge();
    std::vector<std::size_t> totals = counted_;
    for (const Bytes& range : ranges_) totals[range.tile] += range.end - range.begin;
    return totals;
  }

 private:
  static constexpr std::size_t kFewRanges = 1024;

  void merge() {
    std::ranges::sort(ranges_, {},
                      [](const Bytes& range) { return std::tie(range.tile, range.bag, range.begin); });
    std::size_t kept = 0;
    for (const Bytes& range : ranges_) {
      Bytes* last = kept > 0 ? &ranges_[kept - 1] : nullptr;
      if (last != nullptr && last->tile == range.tile && last->bag == range.bag && range.begin <= last->end) {
        last->end = std::max(last->end, range.end);
      } else {
        ranges_[kept++] = range;
      }
    }
    ranges_.resize(kept);
    merge_at_ = 2 * kept + kFewRanges;
  }

  bool may_repeat_;
  std::vector<std::size_t> counted_;
  std::vector<Bytes> ranges_;
  std::size_t merge_at_ = kFewRanges;
};

/// One phase of exchange. Data that several tiles want is sent once, and data that a tile wants twice comes
/// once.
class Exchange {
 public:
  /// Unless elements `may_repeat`, they are only counted, which takes no memory.
  explicit Exchange(const TileMachine& machine, bool may_repeat = true)
      : machine_(&machine), sent_(machine, may_repeat), received_(machine, may_repeat) {}

  void add(const ir::Bag& bag, std::int64_t begin, std::int64_t end, int from, int to) {
    if (from == to) return;
    sent_.add({from, bag.id(), bytes_of(bag, begin), bytes_of(bag, end)});
    received_.add({to, bag.id(), bytes_of(bag, begin), bytes_of(bag, end)});
    is_needed_ = true;
  }

  std::vector<std::size_t> sent() { return sent_.totals(); }
  std::vector<std::size_t> received() { return received_.totals(); }

  /// The busiest tile sets the time, and a barrier goes before it.
  void charge(Cost& cost) {
    if (!is_needed_) return;
    const std::size_t most = std::max(std::ranges::max(sent()), std::ranges::max(received()));
    cost.exchange += ceil_div(static_cast<std::int64_t>(most), machine_->exchange_bytes_per_cycle);
    cost.sync += machine_->sync_cycles;
  }

 private:
  const TileMachine* machine_;
  Traffic sent_;
  Traffic received_;
  bool is_needed_ = false;
};

/// Each vertex goes to the least busy of its tile's workers, which take turns cycle by cycle.
std::vector<std::int64_t> compute_cycles(const TileMachine& machine, const ir::VertexSet& set) {
  std::map<int, std::vector<std::int64_t>> loads;
  std::vector<std::int64_t> cycles(machine.tiles);
  for (const ir::VertexSet::Batch& batch : set.batches) {
    for (const ir::VertexSet::Vertex& vertex : std::span(set.vertices).subspan(batch.first, batch.count)) {
      std::vector<std::int64_t>& workers = loads.try_emplace(vertex.tile, machine.workers).first->second;
      for (int worker = 0; worker < batch.type->workers; ++worker) {
        const std::int64_t load = *std::ranges::min_element(workers) +=
            std::max<std::int64_t>(vertex.cycles, 0);
        cycles[vertex.tile] = std::max(cycles[vertex.tile], load * machine.workers);
      }
    }
  }
  return cycles;
}

Cost cost_of_execute(const TileMachine& machine, const ir::Execute& execute) {
  const ir::VertexSet& set = *execute.vertices();
  Exchange before(machine);
  Exchange after(machine);
  // A tile's vertices often share a range that is spread over many tiles. Its parts are listed only once.
  std::set<std::tuple<int, std::size_t, std::int64_t, std::int64_t>> fetched;
  const auto use = [&](const auto& field, std::int64_t begin, std::int64_t end) {
    if (field.slot == ir::VertexSet::kOwnSlot) return;
    const ir::Bag& bag = *execute.direct_reads()[field.slot];
    const int tile = set.vertices[field.vertex].tile;
    const bool is_spread = begin < end && placement_at(machine, bag, begin).end < end;
    if (is_spread && !field.writes && !fetched.emplace(tile, bag.id(), begin, end).second) return;
    for_each_placement(machine, bag, begin, end, [&](const Placement& part) {
      if (field.reads) before.add(bag, part.begin, part.end, part.tile, tile);
      if (field.writes) after.add(bag, part.begin, part.end, tile, part.tile);
    });
  };
  for (const ir::VertexSet::Binding& binding : set.bindings)
    use(binding, binding.offset, binding.offset + binding.size);
  for (const ir::VertexSet::Move& move : set.moves) {
    const std::int64_t length = move.stride == 1 ? move.count : 1;
    for (std::int64_t i = 0; i < move.count; i += length)
      use(move, move.offset + i * move.stride, move.offset + i * move.stride + length);
  }

  Cost cost{.buffer_bytes = before.received(), .tile_cycles = compute_cycles(machine, set)};
  cost.compute = std::ranges::max(cost.tile_cycles);
  std::ranges::transform(cost.buffer_bytes, after.sent(), cost.buffer_bytes.begin(), std::plus());
  before.charge(cost);
  after.charge(cost);
  return cost;
}

/// Elements that change tile are exchanged, and the others are copied by their tile.
class CopyCost {
 public:
  CopyCost(const TileMachine& machine, const ir::Bag& from, const ir::Bag& into, bool may_repeat)
      : machine_(&machine),
        from_(&from),
        into_(&into),
        local_(machine.tiles),
        exchange_(machine, may_repeat) {}

  void add(std::int64_t from, std::int64_t into, std::int64_t count) {
    for_each_placement(*machine_, *from_, from, from + count, [&](const Placement& source) {
      for_each_placement(*machine_, *into_, source.begin - from + into, source.end - from + into,
                         [&](const Placement& target) {
                           exchange_.add(*from_, target.begin - into + from, target.end - into + from,
                                         source.tile, target.tile);
                           if (source.tile == target.tile)
                             local_[target.tile] += bytes_of(*into_, target.end - target.begin);
                         });
    });
  }

  Cost total() {
    Cost cost{.compute = ceil_div(std::ranges::max(local_), kLocalBytesPerCycle)};
    for (const std::int64_t bytes : local_) cost.tile_cycles.push_back(ceil_div(bytes, kLocalBytesPerCycle));
    exchange_.charge(cost);
    return cost;
  }

 private:
  const TileMachine* machine_;
  const ir::Bag* from_;
  const ir::Bag* into_;
  std::vector<std::int64_t> local_;
  Exchange exchange_;
};

/// Calls `visit(index, length)` on the lines that are contiguous in both layouts, or else on each element.
template <class Visit>
void for_each_contiguous_run(const ir::Layout& a, const ir::Layout& b, const Visit& visit) {
  if (a.size() == 0) return;
  if (a.rank() > 0 && a.strides.back() == 1 && b.strides.back() == 1) {
    return ops::for_each_line(a.shape, a.rank() - 1,
                              [&](const ops::Index& index) { visit(index, a.shape.back()); });
  }
  ops::for_each_index(a.shape, [&](const ops::Index& index) { visit(index, 1); });
}

bool is_broadcast(const ir::Layout& layout) {
  for (int axis = 0; axis < layout.rank(); ++axis) {
    if (layout.strides[axis] == 0 && layout.shape[axis] > 1) return true;
  }
  return false;
}

/// Returns the bytes of a view that each tile holds.
std::vector<std::int64_t> spread_of(const TileMachine& machine, const ir::Object& object) {
  std::vector<std::int64_t> bytes(machine.tiles);
  const ir::Layout layout = object.layout().permute(object.layout().order());
  for_each_contiguous_run(layout, layout, [&](const ops::Index& index, std::int64_t length) {
    for_each_placement(
        machine, object.bag(), layout.at(index), layout.at(index) + length,
        [&](const Placement& part) { bytes[part.tile] += bytes_of(object.bag(), part.end - part.begin); });
  });
  return bytes;
}

/// Whether the instruction only gathers a view into a temporary. On a tile machine that moves nothing.
bool gathers_view(const ir::Instr& instr) {
  if (instr.as<ir::Copy>() == nullptr && ops::op_of<ops::Concat>(instr) == nullptr) return false;
  const ir::Bag::Kind kind = instr.result().bag().kind();
  return kind == ir::Bag::Kind::temporary || kind == ir::Bag::Kind::shared;
}

/// Leaves each element of the result on the tile that it is gathered from.
void inherit_placements(const TileMachine& machine, const ir::Instr& instr) {
  const auto* concat = ops::op_of<ops::Concat>(instr);
  const std::vector<ir::Layout> places =
      concat != nullptr ? concat->places(instr) : std::vector{instr.result().layout()};
  std::vector<Placement>& placements = instr.result().bag().placements;
  for (std::size_t i = 0; i < places.size(); ++i) {
    const ir::Object& from = instr.operand(i);
    for_each_contiguous_run(from.layout(), places[i], [&](const ops::Index& index, std::int64_t length) {
      const std::int64_t begin = from.layout().at(index);
      const std::int64_t shift = places[i].at(index) - begin;
      for_each_placement(machine, from.bag(), begin, begin + length, [&](const Placement& part) {
        placements.push_back({part.begin + shift, part.end + shift, part.tile});
      });
    });
  }
  std::ranges::sort(placements, {}, &Placement::begin);
}

/// A library op is shared by the tiles of its result, in proportion; each fetches its share of the operands.
Cost cost_of_eval(const TileMachine& machine, const ir::Eval& eval) {
  const ir::Object& result = eval.result();
  const std::vector<std::int64_t> spread = spread_of(machine, result);
  const auto total =
      static_cast<double>(std::max<std::int64_t>(bytes_of(result.bag(), result.layout().size()), 1));
  const double share = static_cast<double>(std::ranges::max(spread)) / total;
  const double flops = eval.op()->flops(eval.operand_types());
  std::vector<std::int64_t> cycles(spread.size());
  std::ranges::transform(spread, cycles.begin(), [&](std::int64_t bytes) {
    return std::llround(std::ceil(static_cast<double>(bytes) / total * flops / kFlopsPerCycle));
  });
  double operand_bytes = 0;
  for (const ir::Object* operand : eval.operands()) {
    const auto [first, last] = operand->layout().bounds();
    operand_bytes +=
        static_cast<double>(bytes_of(operand->bag(), std::min(last - first, operand->layout().size())));
  }
  return {std::ranges::max(cycles),
          std::llround(std::ceil(share * operand_bytes / machine.exchange_bytes_per_cycle)),
          machine.sync_cycles,
          {},
          cycles};
}

}  // namespace

Placement placement_at(const TileMachine& machine, const ir::Bag& bag, std::int64_t position) {
  const auto next = std::ranges::upper_bound(bag.placements, position, {}, &Placement::end);
  if (next != bag.placements.end() && next->begin <= position) return {position, next->end, next->tile};
  const std::int64_t per_tile =
      std::max(ceil_div(bag.size(), machine.tiles), kLeastBytesPerTile / bytes_of(bag, 1));
  const std::int64_t gap_end = next != bag.placements.end() ? next->begin : bag.size();
  return {position, std::min(gap_end, (position / per_tile + 1) * per_tile),
          static_cast<int>(position / per_tile)};
}

Cost cost_of(const TileMachine& machine, const ir::Instr& instr) {
  if (gathers_view(instr)) {
    inherit_placements(machine, instr);
    return {};
  }
  if (const auto* execute = instr.as<ir::Execute>()) return cost_of_execute(machine, *execute);
  if (const auto* eval = instr.as<ir::Eval>()) return cost_of_eval(machine, *eval);
  if (const auto* transfer = instr.as<ir::Transfer>()) {
    return {
        0,
        ceil_div(std::ranges::max(spread_of(machine, transfer->tensor())), machine.exchange_bytes_per_cycle),
        machine.sync_cycles};
  }
  const auto* shuffle = instr.as<ir::Shuffle>();
  CopyCost copy(machine, *instr.reads()[0], *instr.writes()[0],
                shuffle != nullptr || is_broadcast(instr.operand(0).layout()));
  if (shuffle != nullptr) {
    for (const auto [from, into] : shuffle->moves) copy.add(from, into, 1);
  } else {
    const ir::Layout& from = instr.operand(0).layout();
    const ir::Layout& into = instr.result().layout();
    for_each_contiguous_run(from, into, [&](const ops::Index& index, std::int64_t length) {
      copy.add(from.at(index), into.at(index), length);
    });
  }
  return copy.total();
}

}  // namespace plait::model
