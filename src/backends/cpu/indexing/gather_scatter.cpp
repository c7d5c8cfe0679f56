// Gather and scatter.
#include "ops/indexing.hpp"

#include "backends/cpu/families.hpp"
#include "backends/cpu/tiling.hpp"

namespace plait::cpu {
namespace {

/// A task takes this much of a line, or of a slice, at a time.
constexpr std::int64_t kGatherPiece = 4096;
/// Slices are at places that the processor cannot foresee, so their starts are fetched this many ahead.
constexpr std::int64_t kSlicesAhead = 4;

std::int64_t checked_position(std::string_view op, std::int64_t index, std::int64_t extent) {
  if (static_cast<std::uint64_t>(index) < static_cast<std::uint64_t>(extent)) [[likely]]
    return index;
  return ops::position(op, index, extent);
}

/// An element at a time, along the rows of tiles of the result.
template <class Word>
void gather_elements(const Placed& from, const Placed& indices, const Placed& into, int axis,
                     PlanBuilder& builder) {
  Layout others{into.layout.shape, from.layout.strides};
  others.strides[axis] = 0;
  const Tiling tiling(std::array{into.layout, others, indices.layout}, kGatherPiece, into.lengths);
  const TiledTensor targets(into, tiling, 0);
  const TiledTensor sources(from, tiling, 1);
  const TiledTensor positions(indices, tiling, 2);

  const auto visit = [=, extent = from.layout.shape[axis], stride = from.layout.strides[axis]](
                         const Frame& frame, const Tiling::Tile& tile) {
    const auto pick_all = [&](auto into_step, auto other_step, auto index_step, auto from_step) {
      const std::int64_t columns = tile.columns;
      const std::int64_t limit = extent;
      for (std::int64_t row = 0; row < tile.rows; ++row) {
        std::byte* target = targets.in<std::byte>(frame, tile, row * targets.row_stride).data;
        const std::byte* source = sources.in<const std::byte>(frame, tile, row * sources.row_stride).data;
        const std::byte* index = positions.in<const std::byte>(frame, tile, row * positions.row_stride).data;
#pragma GCC unroll 4
        for (std::int64_t i = 0; i < columns; ++i) {
          const std::int64_t at =
              checked_position("gather", load<std::int64_t>(index, i * index_step), limit);
          store(target, i * into_step, load<Word>(source, i * other_step + at * from_step));
        }
      }
    };
    const std::array steps = {targets.column_stride, sources.column_stride, positions.column_stride, stride};
    constexpr std::integral_constant<std::int64_t, 1> kOne;
    if (steps == std::array<std::int64_t, 4>{1, 0, 1, 1}) {
      pick_all(kOne, std::integral_constant<std::int64_t, 0>(), kOne, kOne);
    } else {
      std::apply(pick_all, steps);
    }
  };
  add_tiled_step(builder, {"gather"}, tiling, 30 + 2 * static_cast<double>(tiling.rows() * tiling.columns()),
                 visit);
}

/// Tiles span the other axes, and a task copies some of them for some of the indices.
void gather_slices(const Placed& from, const Placed& indices, const Placed& into, int axis,
                   PlanBuilder& builder) {
  const Placed slice = first_along(into, axis);
  const Tiling tiling(std::array{slice.layout, from.layout.slice(axis, 0, 1)}, kGatherPiece, slice.lengths);
  const TiledTensor target(into, tiling, 0);
  const TiledTensor source(from, tiling, 1);
  const CopyKernel copy = copy_kernel(size_of(from.dtype));

  struct Split {
    std::int64_t index_parts;
    std::int64_t tile_parts;
    std::int64_t tasks() const { return index_parts * tile_parts; }
  };
  const auto split = [threads = builder.threads(),
                      cycles = 30 + static_cast<double>(tiling.rows() * tiling.columns()) / 2](
                         std::int64_t count, std::int64_t tiles) -> Split {
    if (count * tiles == 0) return {0, 0};
    const std::int64_t tasks =
        task_count(threads, cycles * static_cast<double>(count * tiles), count * tiles);
    return {std::min(count, tasks), tasks / std::min(count, tasks)};
  };
  const auto run = [=, length = into.length(axis)](const Frame& frame, std::int64_t task) {
    const Tiling::Extents extents = tiling.extents(frame);
    const std::int64_t tiles = tiling.tiles(extents);
    const auto [index_parts, tile_parts] = split(length.in(frame), tiles);
    const Range picks = part_of(length.in(frame), index_parts, task % index_parts);
    const auto* index = frame.at<const std::int64_t>(indices.origin());
    tiling.for_each(extents, part_of(tiles, tile_parts, task / index_parts), [&](const Tiling::Tile& tile) {
      const std::int64_t extent = from.layout.shape[axis];
      const std::int64_t index_step = indices.layout.strides[axis];
      const std::int64_t from_step = from.layout.strides[axis] * source.element_bytes;
      const std::int64_t into_step = into.layout.strides[axis] * target.element_bytes;
      const auto first = source.in<const std::byte>(frame, tile);
      auto place = target.in<std::byte>(frame, tile, picks.begin * into.layout.strides[axis]);
      const bool is_one_run = tile.rows == 1 && first.column_stride == 1 && place.column_stride == 1;
      for (std::int64_t i = picks.begin; i < picks.end; ++i, place.data += into_step) {
        const std::int64_t ahead = index[std::min(i + kSlicesAhead, picks.end - 1) * index_step];
        if (ahead >= 0 && ahead < extent) __builtin_prefetch(first.data + ahead * from_step);
        const std::byte* picked =
            first.data + checked_position("gather", index[i * index_step], extent) * from_step;
        if (is_one_run) {
          std::memcpy(place.data, picked, tile.columns * source.element_bytes);
        } else {
          copy({picked, first.row_stride, first.column_stride}, place, tile.rows, tile.columns);
        }
      }
    });
  };
  runtime::Step step{"gather", split(into.layout.shape[axis], tiling.tiles()).tasks(), run};
  if (!into.lengths.empty()) {
    step.count_tasks = [=, length = into.length(axis)](const Frame& frame) {
      return split(length.in(frame), tiling.tiles(tiling.extents(frame))).tasks();
    };
  }
  builder.add(std::move(step));
}

/// Calls `update(target, source, count)` for each row's part in a task's columns. Updates keep their order.
template <class Update>
void add_scatter_step(const Placed& indices, const Placed& rows, const Placed& into, PlanBuilder& builder,
                      Update update) {
  constexpr std::int64_t kLeastColumns = 64;  // so that threads seldom share a cache line
  const std::int64_t columns = into.layout.shape[1];
  const std::int64_t count = rows.layout.shape[0];
  const auto run = [=](const Frame& frame, Range blocks) {
    const auto bytes = static_cast<std::int64_t>(size_of(into.dtype));
    const std::int64_t first = blocks.begin * kLeastColumns;
    const std::int64_t width = std::min(blocks.end * kLeastColumns, columns) - first;
    const auto* index = frame.at<const std::int64_t>(indices.origin());
    const std::byte* source = frame.at(rows.origin()) + first * bytes;
    std::byte* target = frame.at(into.origin()) + first * bytes;
    const std::int64_t index_step = indices.layout.strides[0];
    const std::int64_t source_step = rows.layout.strides[0] * bytes;
    const std::int64_t target_step = into.layout.strides[0] * bytes;
    const std::int64_t extent = into.layout.shape[0];
    for (std::int64_t i = 0; i < count; ++i) {
      update(target + checked_position("scatter", index[i * index_step], extent) * target_step,
             source + i * source_step, width);
    }
  };
  add_split_step(builder, {"scatter"}, ceil_div(columns, kLeastColumns), 16 * static_cast<double>(count),
                 run);
}

void scatter_rows(const ops::Scatter& op, const Placed& indices, const Placed& rows, const Placed& into,
                  PlanBuilder& builder) {
  const auto add = [&](auto update) { add_scatter_step(indices, rows, into, builder, update); };
  const bool is_single = into.layout.shape[1] == 1;
  const std::optional<ops::Function> combine = op.combine();
  if (!combine) {
    return visit_word(size_of(into.dtype), [&]<class Word>() {
      add([](std::byte* target, const std::byte* source, std::int64_t count) {
        if (count == 1) return store(target, 0, load<Word>(source));
        std::memcpy(target, source, count * sizeof(Word));
      });
    });
  }
  if (is_single && combine == ops::Function::add) {
    const auto add_as = [&]<class T>() {
      add([](std::byte* target, const std::byte* source, std::int64_t /*count*/) {
        store(target, 0, load<T>(target) + load<T>(source));
      });
    };
    if (is_wide_float(into.dtype)) return ops::visit_wide_float(into.dtype, add_as);
    if (into.dtype == DType::int64) return add_as.operator()<std::uint64_t>();  // counts, which may wrap
  }
  const ops::ElementLoop loop = ops::element_loop(*combine, into.dtype, into.dtype);
  const MapKernel kernel = is_single ? nullptr : map_kernel(*combine, into.dtype);
  add([=](std::byte* target, const std::byte* source, std::int64_t count) {
    if (kernel == nullptr) return loop(target, std::array<const void*, 2>{target, source}.data(), count);
    kernel({target}, std::array<Rows<const std::byte>, 2>{{{target}, {source}}}.data(), 1, count);
  });
}

}  // namespace

bool lower_gather(const ir::Instr& instr, PlanBuilder& builder) {
  const auto* op = ops::op_of<ops::Gather>(instr);
  if (op == nullptr) return false;
  const Placed from = builder.place(instr.operand(0));
  const Placed into = builder.place(instr.result());
  Placed indices = builder.place(instr.operand(1));
  indices.layout = op->spread(indices.layout, into.layout.shape);
  const int axis = op->axis();
  bool takes_slices = order_ending_in(into.layout).back() != axis;
  for (int other = 0; other < into.layout.rank(); ++other)
    takes_slices = takes_slices &&
                   (other == axis || into.layout.shape[other] == 1 || indices.layout.strides[other] == 0);
  if (takes_slices) {
    gather_slices(from, indices, into, axis, builder);
  } else {
    visit_word(size_of(from.dtype),
               [&]<class Word>() { gather_elements<Word>(from, indices, into, axis, builder); });
  }
  return true;
}

bool lower_scatter(const ir::Instr& instr, PlanBuilder& builder) {
  const auto* op = ops::op_of<ops::Scatter>(instr);
  if (op == nullptr) return false;
  const Placed old = builder.place(instr.operand(0));
  const Placed indices = builder.place(instr.operand(1));
  const Placed given = builder.place(instr.operand(2));
  const Placed result = builder.place(instr.result());
  const Placed rows =
      stage_operand(builder, given, given.layout.size() == 0 || is_contiguous(given.layout, 1),
                    Layout::row_major(given.layout.shape));
  stage_result(builder, result, is_contiguous(result.layout, 1), Layout::row_major(result.layout.shape),
               [&](const Placed& into) {
                 if (old.base != into.base || old.layout != into.layout) add_copy(builder, old, into, 0);
                 scatter_rows(*op, indices, rows, into, builder);
               });
  return true;
}

}  // namespace plait::cpu
