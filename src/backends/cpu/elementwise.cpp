// Expressions and reductions as steps. The shapes alone decide the tiles, and which of them share a total, so
// how they are split into tasks changes no bit.
#include "backends/cpu/sparse_product.hpp"
#include "backends/cpu/tile_program.hpp"

namespace plait::cpu {
namespace {

using ops::Elementwise;

/// With no buffers, a tile need only be small enough for threads to share the work.
constexpr std::int64_t kUnbufferedTile = 4096;
/// Extremes round nothing, and take so little time that the end of a tile shows.
constexpr std::int64_t kTileForExtremes = 16384;
/// A reduction is cut up into about this many totals if it has fewer lines, so that threads can share it.
constexpr std::int64_t kSharedTotals = 256;
/// A total takes at most this many tiles, which bounds its rounding error; unless a line would then have more
/// totals than the second number, which bounds their memory.
constexpr std::int64_t kMostTilesInTotal = 256;
constexpr std::int64_t kMostTotalsInLine = 64;
/// Where a length is open, the totals cannot follow from the capacity, and each takes this many tiles.
constexpr std::int64_t kTilesInOpenTotal = 64;
/// An operand that is read this many times is worth a copy in the order that it is read in.
constexpr std::int64_t kLeastRepeats = 4;

class SweepLowering {
 public:
  SweepLowering(const Elementwise& op, std::string name, std::vector<Placed> arguments,
                std::vector<Placed> results, PlanBuilder& builder)
      : sweep_{&op, std::move(arguments)},
        name_(std::move(name)),
        results_(std::move(results)),
        lengths_(sweep_.tensors[0].lengths),
        builder_(&builder) {}

  /// Adds the steps, which have this share of the instruction's work.
  void lower(double share) {
    choose_order();
    for (Placed& operand : sweep_.tensors) gather_if_repeated(operand);
    std::int64_t widest = 1;
    for (const Placed& operand : sweep_.tensors)
      widest = std::max<std::int64_t>(widest, size_of(operand.dtype));
    for (const Elementwise::Node& node : sweep_.op->nodes())
      widest = std::max<std::int64_t>(widest, size_of(node.dtype));

    place_results(1);
    std::int64_t most = only_finds_extremes() ? kTileForExtremes : kUnbufferedTile;
    if ((!lengths_.empty() || order_.size() > kBufferBytes / widest) &&
        TileProgram(sweep_, tiling(most)).has_buffers())
      most = kBufferBytes / widest;
    const Tiling tiles = tiling(most);
    if (tiles.is_open()) return lower_open(tiles, most, share);
    const std::int64_t length = sweep_.op->axis() ? tiles.tiles_along_reduced(tiles.capacities()) : 1;
    const std::int64_t lines = tiles.tiles() / length;
    const std::int64_t wanted =
        std::max(kSharedTotals / lines, std::min(kMostTotalsInLine, ceil_div(length, kMostTilesInTotal)));
    sweep_.tiles_in_total = ceil_div(length, std::clamp<std::int64_t>(wanted, 1, length));
    const std::int64_t totals = ceil_div(length, sweep_.tiles_in_total);

    const double cycles = static_cast<double>(tiles.tiles()) * cycles_per_tile(tiles);
    const std::int64_t tasks = task_count(*builder_, cycles, lines * totals);
    std::vector<std::int64_t> bounds;
    for (std::int64_t task = 0; task <= tasks; ++task) {
      const std::int64_t total = lines * totals * task / tasks;
      bounds.push_back(total / totals * length + total % totals * sweep_.tiles_in_total);
    }
    add_steps(most, totals, std::move(bounds), share);
  }

  /// The product's blocks are the tiles, and each has totals of its own.
  template <class T>
  void lower(const BlockedProduct<T>& product) {
    order_ = sweep_.tensors[0].layout;
    sweep_.product = [product](const Frame& frame, std::int64_t block, std::byte* into) {
      product.multiply(frame, block, {reinterpret_cast<T*>(into), 1});
    };
    constexpr std::int64_t kBlockRows = ops::SlicedPattern::kBlockRows;
    add_steps(kBlockRows, ceil_div(order_.size(), kBlockRows),
              product.task_bounds(*builder_, 2 * cycles_per_element()), product.share());
  }

 private:
  bool only_finds_extremes() const {
    return sweep_.op->nodes().empty() && std::ranges::all_of(sweep_.op->results(), [](const auto& result) {
             return result.reduction == ops::Reduce::Kind::min || result.reduction == ops::Reduce::Kind::max;
           });
  }

  double cycles_per_element() const { return static_cast<double>(sweep_.op->value_count() + 1) / 6; }

  double cycles_per_tile(const Tiling& tiles) const {
    return cycles_per_element() * static_cast<double>(tiles.rows() * tiles.columns() + 100);
  }

  void lower_open(const Tiling& tiles, std::int64_t most_elements, double share) {
    const std::optional<int> axis = sweep_.op->axis();
    const std::int64_t in_total = sweep_.tiles_in_total = axis ? kTilesInOpenTotal : 1;
    const auto length_of = [tiles, axis](const Tiling::Extents& extents) {
      return axis ? tiles.tiles_along_reduced(extents) : 1;
    };
    const auto count_of = [=](const Tiling::Extents& extents) {
      const std::int64_t length = length_of(extents);
      return length > 0 ? tiles.tiles(extents) / length * ceil_div(length, in_total) : 0;
    };
    const std::int64_t most_length = length_of(tiles.capacities());
    std::vector<Placed> partials = place_results(ceil_div(most_length, in_total));
    TileProgram program(sweep_, tiling(most_elements));
    const std::size_t local_bytes = program.local_bytes();
    const auto run = [=, program = std::move(program)](const Frame& frame, Range range) {
      const std::int64_t length = length_of(tiles.extents(frame));
      const std::int64_t totals = ceil_div(length, in_total);
      const auto first_tile = [&](std::int64_t total) {
        return total / totals * length + total % totals * in_total;
      };
      program.run(frame, Range{first_tile(range.begin), first_tile(range.end)});
    };
    add_open_step(
        *builder_, {.kernel = name_, .local_bytes = local_bytes, .share = share},
        count_of(tiles.capacities()),
        cycles_per_tile(tiles) * static_cast<double>(std::min(most_length, in_total)),
        [=](const Frame& frame) { return count_of(tiles.extents(frame)); }, run);
    if (!axis) return;
    if (partials.empty()) return fill_empty_totals(*axis);
    const std::int64_t in_tile = tiles.reduces_rows() ? tiles.rows() : tiles.columns();
    for (Placed& partial : partials) {
      partial.lengths = lengths_;
      partial.lengths[*axis] = lengths_[*axis].in_blocks_of(in_tile * in_total);
    }
    reduce_partials(std::move(partials));
  }

  /// A reduction of nothing has no tiles, so a step of its own writes the identity.
  void fill_empty_totals(int axis) const {
    if (lengths_[axis].least > 0) return;
    for (std::size_t i = 0; i < results_.size(); ++i) {
      const Placed& into = results_[i];
      const double identity = ops::Reduce::identity(sweep_.op->results()[i].reduction.value(), into.dtype);
      const Layout everywhere = Layout().broadcast_to(into.layout.shape);
      const auto fill = [=, length = lengths_[axis], value = to_array(into.dtype, {}, std::vector{identity})](
                            const Frame& frame, std::int64_t /*task*/) {
        if (length.in(frame) == 0)
          ops::copy(ops::view_of(value, everywhere), {into.dtype, frame.at(into.base), &into.layout});
      };
      builder_->add({.kernel = "fill if empty", .run = fill, .share = 0});
    }
  }

  /// That of the first stored result, or else of a whole operand. If all are broadcast, the longest axis goes
  /// innermost.
  void choose_order() {
    const Shape& shape = sweep_.tensors[0].layout.shape;
    for (const std::vector<Placed>* tensors : {&results_, &sweep_.tensors}) {
      for (const Placed& tensor : *tensors) {
        if (tensor.layout.shape != shape || ops::distinct_size(tensor.layout) != element_count(shape))
          continue;
        order_ = tensor.layout;
        return;
      }
    }
    const auto longest = std::max_element(shape.rbegin(), shape.rend());
    order_ = with_innermost(Layout::row_major(shape), static_cast<int>(shape.rend() - longest) - 1);
  }

  void gather_if_repeated(Placed& operand) const {
    std::vector<int> order = order_.order();
    const int innermost = *std::find_if(order.rbegin(), order.rend(),
                                        [&](int axis) { return order_.shape[axis] > 1 || axis == order[0]; });
    const Layout once = distinct(operand.layout, 0);
    if (std::abs(once.strides[innermost]) <= 1 || operand.layout.size() < kLeastRepeats * once.size()) return;
    operand = stage_operand(*builder_, distinct(operand, 0), false, Layout::ordered(once.shape, order));
    operand.layout = operand.layout.broadcast_to(order_.shape);
  }

  /// Returns where the reductions' `totals` for each line go, if there are several.
  std::vector<Placed> place_results(std::int64_t totals) {
    const Elementwise& op = *sweep_.op;
    sweep_.tensors.resize(op.argument_count());
    sweep_.total_strides.assign(results_.size(), 0);
    std::vector<Placed> partials;
    for (std::size_t i = 0; i < results_.size(); ++i) {
      Placed& tensor = sweep_.tensors.emplace_back(results_[i]);
      if (!op.results()[i].reduction) continue;
      const int axis = *op.axis();
      if (totals > 1) {
        Shape shape = tensor.layout.shape;
        shape[axis] = totals;
        tensor = {builder_->scratch(element_count(shape) * size_of(tensor.dtype)), tensor.dtype,
                  Layout::ordered(shape, order_.order())};
        partials.push_back(tensor);
      }
      sweep_.total_strides[i] = std::exchange(tensor.layout.strides[axis], 0);
      tensor.layout.shape[axis] = order_.shape[axis];
    }
    return partials;
  }

  Tiling tiling(std::int64_t most_elements) const {
    std::vector<Layout> layouts = {order_};
    for (const Placed& tensor : sweep_.tensors) layouts.push_back(tensor.layout);
    // Partial totals must not let more axes merge than the results do, or the tiles would be others.
    for (const Placed& result : results_) {
      if (result.layout.shape != order_.shape) layouts.push_back(result.layout.broadcast_to(order_.shape));
    }
    return {layouts, most_elements, lengths_, sweep_.op->axis()};
  }

  /// Task i has the tiles from `bounds[i]` to the next.
  void add_steps(std::int64_t most_elements, std::int64_t totals, std::vector<std::int64_t> bounds,
                 double share) {
    std::vector<Placed> partials = place_results(totals);
    TileProgram program(sweep_, tiling(most_elements));
    const std::size_t local_bytes = program.local_bytes();
    const std::int64_t tasks = std::ssize(bounds) - 1;
    const auto run = [program = std::move(program), bounds = std::move(bounds)](const Frame& frame,
                                                                                std::int64_t task) {
      program.run(frame, Range{bounds[task], bounds[task + 1]});
    };
    builder_->add({name_, tasks, run, local_bytes, share});
    if (!partials.empty()) reduce_partials(std::move(partials));
  }

  void reduce_partials(std::vector<Placed> partials) const {
    std::vector<ops::Reduce::Kind> kinds;
    std::vector<Placed> wholes;
    for (std::size_t i = 0; i < results_.size(); ++i) {
      if (const auto kind = sweep_.op->results()[i].reduction) {
        kinds.push_back(*kind);
        wholes.push_back(results_[i]);
      }
    }
    const Elementwise rest = Elementwise::reductions(kinds, *sweep_.op->axis());
    SweepLowering(rest, ops::Reduce(kinds[0], 0).name(), std::move(partials), std::move(wholes), *builder_)
        .lower(0);
  }

  Sweep sweep_;
  std::string name_;
  std::vector<Placed> results_;
  std::vector<Length> lengths_;
  PlanBuilder* builder_;
  Layout order_;  // has the shape, and the order in which it is crossed
};

}  // namespace

void lower_elementwise(const ir::Instr& instr, const Elementwise& op, PlanBuilder& builder) {
  if (op.product() == nullptr && instr.operand(0).layout().size() == 1)
    return lower_scalars(instr, op, builder);
  std::vector<Placed> arguments;
  if (op.product() != nullptr)
    arguments.push_back({{}, instr.operand(0).dtype(), Layout::row_major({op.product()->pattern()->rows})});
  for (const ir::Object* operand : instr.operands().subspan(op.operand_of(op.first_loaded())))
    arguments.push_back(builder.place(*operand));
  std::vector<Placed> results;
  for (const ir::Object* result : instr.results()) results.push_back(builder.place(*result));

  SweepLowering lowering(op, op.name(), std::move(arguments), std::move(results), builder);
  if (op.product() == nullptr) return lowering.lower(1);
  ops::visit_wide_float(instr.operand(0).dtype(),
                        [&]<class T>() { lowering.lower(BlockedProduct<T>(instr, *op.product(), builder)); });
}

void add_map(PlanBuilder& builder, const Elementwise& op, std::vector<Placed> arguments, const Placed& into) {
  SweepLowering(op, op.name(), std::move(arguments), {into}, builder).lower(0);
}

void lower_reduce(const ir::Instr& instr, const ops::Reduce& op, PlanBuilder& builder) {
  const Elementwise alone = Elementwise::reductions(std::array{op.kind()}, op.axis());
  SweepLowering(alone, op.name(), {builder.place(instr.operand(0))}, {builder.place(instr.result())}, builder)
      .lower(1);
}

}  // namespace plait::cpu
