#include "backends/cpu/tiling.hpp"

namespace plait::cpu {
namespace {

/// About how many elements a tile of the operand has.
constexpr std::int64_t kReduceTileElements = 16384;
/// The most terms that one lane adds up in a row. Longer axes are reduced in chunks, and then the chunks'
/// results, which bounds the rounding error and lets threads share a single sum without changing its bits.
constexpr std::int64_t kChunkAcrossRows = 512;
constexpr std::int64_t kChunkAlongRows = 8192;

/// `layout` with its first `count * length` positions along `axis` as two axes: [count, length].
Layout split_axis(Layout layout, int axis, std::int64_t count, std::int64_t length) {
  layout.shape[axis] = length;
  layout.shape.insert(layout.shape.begin() + axis, count);
  layout.strides.insert(layout.strides.begin() + axis, layout.strides[axis] * length);
  return layout;
}

/// Whether some other axis is contiguous, and long enough to fill vectors.
bool has_wide_rows(const Layout& layout, int axis) {
  const Tiling others(std::array{layout.slice(axis, 0, 1)}, kReduceTileElements);
  return others.column_stride(0) == 1 && others.columns() >= 4;
}

template <class T>
class ReduceLowering {
 public:
  ReduceLowering(const ops::Reduce& op, PlanBuilder& builder, double elements)
      : name_(op.name()),
        kernels_(pick<T>(reduce_kernels(op.kind()))),
        builder_(&builder),
        elements_(elements) {}

  void lower(Placed from, const Placed& into, int axis) {
    // Chunks of a broadcast axis would pass for the innermost, so that is spread out in a copy.
    const bool across = !is_contiguous(from.layout, axis) && from.layout.strides[axis] != 0 &&
                        has_wide_rows(from.layout, axis);
    from = stage_operand(*builder_, from, across || is_contiguous(from.layout, axis),
                         with_innermost(from.layout, axis));

    const std::int64_t chunk = across ? kChunkAcrossRows : kChunkAlongRows;
    const std::int64_t length = from.layout.shape[axis];
    if (length <= chunk || from.layout.rank() == limits::kRank) return add_step(from, into, axis, across);

    Shape shape = from.layout.shape;
    shape[axis] = ceil_div(length, chunk);
    const Placed partial{builder_->scratch(element_count(shape) * sizeof(T)), from.dtype,
                         Layout::ordered(shape, from.layout.order())};
    const std::int64_t whole = length / chunk;
    add_step(from.with(split_axis(from.layout, axis, whole, chunk)),
             partial.with(split_axis(partial.layout, axis, whole, 1)), axis + 1, across);
    if (length % chunk != 0) {
      add_step(from.with(from.layout.slice(axis, whole * chunk, length % chunk)),
               partial.with(partial.layout.slice(axis, whole, 1)), axis, across);
    }
    lower(partial, into, axis);
  }

 private:
  void add_step(const Placed& from, const Placed& into, int axis, bool across) {
    const std::int64_t length = from.layout.shape[axis];
    const std::int64_t stride = from.layout.strides[axis];
    const std::int64_t most = across ? std::max<std::int64_t>(256, kReduceTileElements / length)
                                     : ceil_div(kReduceTileElements, length);
    const Tiling tiling(std::array{from.layout.slice(axis, 0, 1), into.layout}, most);
    const TiledTensor source(from, tiling, 0);
    const TiledTensor target(into, tiling, 1);

    const auto reduce_tile = [=, kernels = kernels_](const Frame& frame, const Tiling::Tile& tile) {
      for (std::int64_t row = 0; row < tile.rows; ++row) {
        const T* x = frame.at<const T>(source.origin) + tile.offsets[0] + row * source.row_stride;
        T* y = frame.at<T>(target.origin) + tile.offsets[1] + row * target.row_stride;
        if (!across) {
          kernels.along_rows({x, source.column_stride}, y, target.column_stride, tile.columns, length);
          continue;
        }
        T* totals = frame.local<T>();
        kernels.across_rows({x, stride}, totals, length, tile.columns);
        for (std::int64_t i = 0; i < tile.columns; ++i) y[i * target.column_stride] = totals[i];
      }
    };
    const auto cycles = static_cast<double>(tiling.rows() * tiling.columns() * (length + 16)) / 4;
    const double share = static_cast<double>(from.layout.size()) / elements_;
    add_tiled_step(*builder_, {.kernel = name_, .local_bytes = tiling.columns() * sizeof(T), .share = share},
                   tiling, cycles, reduce_tile);
  }

  std::string name_;
  ReduceKernels<T> kernels_;
  PlanBuilder* builder_;
  double elements_;
};

}  // namespace

void lower_reduce(const ir::Instr& instr, const ops::Reduce& op, PlanBuilder& builder) {
  const Placed from = builder.place(instr.operand(0));
  ops::visit_wide_float(from.dtype, [&]<class T>() {
    ReduceLowering<T>(op, builder, static_cast<double>(from.layout.size()))
        .lower(from, builder.place(instr.result()), op.axis());
  });
}

bool has_position_kernel(const ir::Instr& instr, const ops::Reduce& op) {
  const Layout& layout = instr.operand(0).layout();
  return instr.operand(0).dtype() == DType::float32 && instr.result().dtype() == DType::int64 &&
         layout.size() > 0 && layout.shape[op.axis()] <= INT32_MAX;
}

void lower_positions(const ir::Instr& instr, const ops::Reduce& op, PlanBuilder& builder) {
  const int axis = op.axis();
  Placed from = builder.place(instr.operand(0));
  from = stage_operand(builder, from, is_contiguous(from.layout, axis) || has_wide_rows(from.layout, axis),
                       with_innermost(from.layout, axis));
  const Placed into = builder.place(instr.result());
  const std::int64_t length = from.layout.shape[axis];
  const std::int64_t stride = is_contiguous(from.layout, axis) ? 1 : from.layout.strides[axis];
  const Tiling tiling(
      std::array{from.layout.slice(axis, 0, 1), into.layout},
      stride == 1 ? std::min(kPositionLines, ceil_div(kReduceTileElements, length)) : kPositionLines);
  const TiledTensor source(from, tiling, 0);
  const TiledTensor target(into, tiling, 1);

  const auto find = [=, kernel = position_kernel(op.kind())](const Frame& frame, const Tiling::Tile& tile) {
    for (std::int64_t row = 0; row < tile.rows; ++row) {
      const float* x = frame.at<const float>(source.origin) + tile.offsets[0] + row * source.row_stride;
      auto* y = frame.at<std::int64_t>(target.origin) + tile.offsets[1] + row * target.row_stride;
      kernel({x, source.column_stride, stride}, tile.columns, length, {y, target.column_stride});
    }
  };
  add_tiled_step(builder, {.kernel = op.name()}, tiling,
                 static_cast<double>(tiling.rows() * tiling.columns() * (length + 16)) / 2, find);
}

}  // namespace plait::cpu
