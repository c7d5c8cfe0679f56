// Interpolating at places that are data. The taps of a place are found once, and serve all its channels.
#include "ops/vision/sample.hpp"

#include "backends/cpu/families.hpp"
#include "kernels/resample.hpp"
#include "ops/vision/regions.hpp"

namespace plait::cpu {
namespace {

/// With fewer channels, a pixel would fill too little of a vector.
constexpr std::int64_t kLeastBlendedChannels = 16;
/// Points whose taps are kept while the planes pass, and whose results are then turned together.
constexpr std::int64_t kSampledPoints = 64;

Placed channels_last_operand(PlanBuilder& builder, const Placed& maps) {
  return stage_operand(builder, maps, is_contiguous(maps.layout, 1),
                       Layout::channels_last(maps.layout.shape));
}

template <class T, int kWidth, int kAxes>
void add_sample_step(const ops::Sample& op, const Placed& maps, const std::vector<Placed>& coordinates,
                     const Placed& into, PlanBuilder& builder) {
  constexpr int kTaps = kWidth * (kAxes > 1 ? kWidth : 1) * (kAxes > 2 ? kWidth : 1);
  const std::int64_t channels = into.layout.shape[1];
  const std::int64_t points = into.layout.shape[2];
  const std::int64_t blocks = ceil_div(points, kSampledPoints);
  const bool blends = channels >= kLeastBlendedChannels && maps.layout.strides[1] == 1;
  const auto run = [=, blend = pick<T>(resample_kernels()).blend, copy = copy_kernel(sizeof(T))](
                       const Frame& frame, Range items) {
    std::array<std::array<std::int64_t, kTaps>, kSampledPoints> offsets;
    std::array<std::array<T, kTaps>, kSampledPoints> weights;
    std::array<int, kSampledPoints> counts;
    for (std::int64_t item = items.begin; item < items.end; ++item) {
      const std::int64_t image = item / blocks;
      const std::int64_t first = item % blocks * kSampledPoints;
      const std::int64_t count = std::min(kSampledPoints, points - first);
      std::array<std::array<T, kAxes>, kSampledPoints> places;
      for (int axis = 0; axis < kAxes; ++axis) {
        const Shape& strides = coordinates[axis].layout.strides;
        const T* given = frame.at<const T>(coordinates[axis].origin()) + image * strides[0];
        for (std::int64_t i = 0; i < count; ++i) places[i][axis] = given[(first + i) * strides[1]];
      }
      for (std::int64_t i = 0; i < count; ++i)
        counts[i] =
            op.find_taps<kWidth, kAxes>(maps.layout, places[i].data(), offsets[i].data(), weights[i].data());

      const T* source = frame.at<const T>(maps.origin()) + image * maps.layout.strides[0];
      const std::int64_t step = into.layout.strides[2];
      T* target = frame.at<T>(into.origin()) + image * into.layout.strides[0] + first * step;
      if (blends) {
        for (std::int64_t i = 0; i < count; ++i)
          blend({source, offsets[i].data(), weights[i].data(), counts[i], frame.local<T>() + i * channels,
                 channels});
        copy({frame.local(), 1, channels},
             {reinterpret_cast<std::byte*>(target), into.layout.strides[1], step}, channels, count);
        continue;
      }
      for (std::int64_t c = 0; c < channels;
           ++c, source += maps.layout.strides[1], target += into.layout.strides[1]) {
        for (std::int64_t i = 0; i < count; ++i) {
          T sum = 0;
          if (counts[i] == kTaps) {
#pragma GCC unroll 16
            for (int tap = 0; tap < kTaps; ++tap) sum += weights[i][tap] * source[offsets[i][tap]];
          } else {
            for (int tap = 0; tap < counts[i]; ++tap) sum += weights[i][tap] * source[offsets[i][tap]];
          }
          target[i * step] = sum;
        }
      }
    }
  };
  add_split_step(builder,
                 {.kernel = "sample", .local_bytes = blends ? kSampledPoints * channels * sizeof(T) : 0},
                 into.layout.shape[0] * blocks,
                 kSampledPoints * kTaps * (10 + static_cast<double>(channels) / (blends ? 8 : 1)), run);
}

/// Pools all the channels of one bin into `work.into`.
template <class T>
void blend_bin(const ops::BinSide<T>& down, const ops::BinSide<T>& across, const Shape& strides,
               Blend<T> work, void (*blend)(const Blend<T>&)) {
  constexpr std::int64_t kMostTaps = 64;
  std::array<std::int64_t, kMostTaps> offsets;
  std::array<T, kMostTaps> weights;
  work.offsets = offsets.data();
  work.weights = weights.data();
  const std::int64_t samples = down.samples * across.samples;
  if (samples == 0) work.blending = Blending::sum;
  const auto divisor = static_cast<T>(work.blending == Blending::max ? 1 : samples);
  for (std::int64_t row = 0; row < down.samples; ++row) {
    const auto ys = down.taps(row);
    for (std::int64_t column = 0; column < across.samples; ++column) {
      if (work.taps == kMostTaps) {
        blend(work);
        work.taps = 0;
        work.resumes = true;
      }
      for (const auto& x : across.taps(column)) {
        for (const auto& y : ys) {
          offsets[work.taps] = y.position * strides[2] + x.position * strides[3];
          weights[work.taps++] = y.weight * x.weight / divisor;
        }
      }
    }
  }
  blend(work);
}

template <class T>
void add_region_step(const ops::RegionAlign::Grid& grid, const Placed& maps, const Placed& corners,
                     const Placed& images, const Placed& into, PlanBuilder& builder) {
  const std::int64_t channels = into.layout.shape[1];
  const auto run = [=, blend = pick<T>(resample_kernels()).blend, copy = copy_kernel(sizeof(T))](
                       const Frame& frame, Range rows) {
    for (std::int64_t row = rows.begin; row < rows.end; ++row) {
      const std::int64_t region = row / grid.height;
      const auto corner = [&](std::int64_t which) {
        return frame.at<const T>(corners.base)[corners.layout.at(std::array{region, which})];
      };
      const std::int64_t image = ops::position(
          "region_align", frame.at<const std::int64_t>(images.base)[images.layout.at({&region, 1})],
          maps.layout.shape[0]);
      const T* source = frame.at<const T>(maps.origin()) + image * maps.layout.strides[0];
      const ops::BinSide<T> down(grid, corner(1), corner(3), row % grid.height, grid.height,
                                 maps.layout.shape[2]);
      for (std::int64_t x = 0; x < grid.width; ++x) {
        const ops::BinSide<T> across(grid, corner(0), corner(2), x, grid.width, maps.layout.shape[3]);
        blend_bin<T>(down, across, maps.layout.strides,
                     {source, nullptr, nullptr, 0, frame.local<T>() + x * channels, channels,
                      grid.takes_max ? Blending::max : Blending::sum},
                     blend);
      }
      const Shape& strides = into.layout.strides;
      T* target = frame.at<T>(into.origin()) + region * strides[0] + row % grid.height * strides[2];
      copy({frame.local(), 1, channels}, {reinterpret_cast<std::byte*>(target), strides[1], strides[3]},
           channels, grid.width);
    }
  };
  add_split_step(builder, {.kernel = "region_align", .local_bytes = grid.width * channels * sizeof(T)},
                 into.layout.shape[0] * grid.height, static_cast<double>(grid.width * (200 + 2 * channels)),
                 run);
}

}  // namespace

bool lower_sample(const ir::Instr& instr, PlanBuilder& builder) {
  const auto* op = ops::op_of<ops::Sample>(instr);
  if (op == nullptr) return false;
  Placed maps = builder.place(instr.operand(0));
  const Placed into = builder.place(instr.result());
  // Turning an element costs about a quarter of reading it as a tap.
  const bool repays_turning =
      4 * static_cast<double>(into.layout.size()) * op->width() > static_cast<double>(maps.layout.size());
  if (maps.layout.shape[1] >= kLeastBlendedChannels && repays_turning)
    maps = channels_last_operand(builder, maps);
  std::vector<Placed> coordinates;
  for (const ir::Object* operand : instr.operands().subspan(1))
    coordinates.push_back(builder.place(*operand));
  ops::visit_wide_float(into.dtype, [&]<class T>() {
    op->visit_form(maps.layout.rank() - 2, [&]<int kWidth, int kAxes>() {
      add_sample_step<T, kWidth, kAxes>(*op, maps, coordinates, into, builder);
    });
  });
  return true;
}

bool lower_region_align(const ir::Instr& instr, PlanBuilder& builder) {
  const auto* op = ops::op_of<ops::RegionAlign>(instr);
  if (op == nullptr || instr.operand(0).layout().size() == 0) return false;
  const Placed maps = channels_last_operand(builder, builder.place(instr.operand(0)));
  ops::visit_wide_float(maps.dtype, [&]<class T>() {
    add_region_step<T>(op->grid(), maps, builder.place(instr.operand(1)), builder.place(instr.operand(2)),
                       builder.place(instr.result()), builder);
  });
  return true;
}

}  // namespace plait::cpu
