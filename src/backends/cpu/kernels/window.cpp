// Windows over channels-last maps, a vector of channels at a time.
#include <algorithm>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/window.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

enum class Combine : std::uint8_t { weighted_sum, max, average };

/// Computes a line a few pixels at a time, through a table of the input pixels under their windows. Those in
/// the padding point at a filler, so that edges cost no branches.
///
/// Where the window's width and stride are known (not 0), neighbouring windows share their loads.
template <class T, Combine kCombine, int kWidth, int kStride>
class LineSweeper {
 public:
  explicit LineSweeper(const Sweep<T>& sweep)
      : sweep_(sweep),
        slide_(sweep.geometry->slides[2]),
        input_rows_(reinterpret_cast<const T**>(sweep.scratch)),
        weight_rows_(input_rows_ + sweep.geometry->taps()),
        table_(weight_rows_ + sweep.geometry->taps()),
        filler_(reinterpret_cast<T*>(table_ + sweep.geometry->taps() * kWindowPixels)) {
    fill_elements(kNeutral, filler_, sweep.geometry->input.channels);
  }

  HWY_INLINE void run(std::int64_t line) {
    find_rows(sweep_.geometry->line(line));
    const std::int64_t length = sweep_.geometry->line_length();
    for (std::int64_t x = 0; x < length; x += kWindowPixels) {
      fill_table(x);
      const std::int64_t pixels = std::min(kWindowPixels, length - x);
      const Rows<T> output = sweep_.output.from(line * length + x);
      const Finish<T> finish = sweep_.finish.from(line * length + x);
      T counts[kWindowPixels] = {};
      if constexpr (kCombine == Combine::average) {
        for (int p = 0; p < pixels; ++p) {
          counts[p] = std::max<T>(1, rows_ * slide_.taps(x + p, sweep_.geometry->input.extents[2]).count());
        }
      }
      for_each_vector<T>(sweep_.geometry->input.channels, [&](std::int64_t channel, auto lanes) PLAIT_INLINE {
        Vec<T> totals[kWindowPixels];
        combine_taps(channel, lanes, totals);
        PLAIT_UNROLL for (int p = 0; p < kWindowPixels; ++p) {
          if (p >= pixels) continue;
          if constexpr (kCombine == Combine::weighted_sum)
            totals[p] = apply(finish, totals[p], p, channel, lanes);
          if constexpr (kCombine == Combine::average) totals[p] = hn::Div(totals[p], splat(counts[p]));
          store(totals[p], output.at(p, channel), lanes);
        }
      });
    }
  }

 private:
  static constexpr T kNeutral = kCombine == Combine::max ? -std::numeric_limits<T>::infinity() : 0;
  static constexpr int kSpan = (kWindowPixels - 1) * kStride + kWidth;

  std::int64_t entries_per_row() const { return kWidth != 0 ? kSpan : slide_.kernel * kWindowPixels; }

  /// Lists the rows of the input that the line's windows cover.
  void find_rows(const Geometry::Line& line) {
    const auto& [slides, input, output] = *sweep_.geometry;
    rows_ = 0;
    for (auto [z, z_end] = slides[0].taps(line.z, input.extents[0]); z < z_end; ++z) {
      for (auto [y, y_end] = slides[1].taps(line.y, input.extents[1]); y < y_end; ++y, ++rows_) {
        input_rows_[rows_] =
            sweep_.input + input.at(line.image, slides[0].source(line.z, z), slides[1].source(line.y, y), 0);
        weight_rows_[rows_] = sweep_.weights.from((z * slides[1].kernel + y) * slide_.kernel).data;
      }
    }
  }

  HWY_INLINE void fill_table(std::int64_t x) {
    const std::int64_t width = sweep_.geometry->input.extents[2];
    const std::int64_t stride = sweep_.geometry->input.strides[2];
    const std::int64_t entries = entries_per_row();
    const std::int64_t first = slide_.source(x);
    for (std::int64_t row = 0; row < rows_; ++row) {
      const T* const pixels = input_rows_[row];
      HWY_UNROLL(4) for (std::int64_t i = 0; i < entries; ++i) {
        const std::int64_t source =
            kWidth != 0 ? first + i : slide_.source(x + i % kWindowPixels, i / kWindowPixels);
        table_[row * entries + i] = source >= 0 && source < width ? pixels + source * stride : filler_;
      }
    }
  }

  template <class Lanes>
  HWY_INLINE void combine_taps(std::int64_t channel, Lanes lanes, Vec<T> (&totals)[kWindowPixels]) const {
    PLAIT_UNROLL for (Vec<T>& total : totals) total = splat(kNeutral);
    for (std::int64_t row = 0; row < rows_; ++row) {
      const T* const* entries = table_ + row * entries_per_row();
      const auto add_tap = [&](std::int64_t tap, const auto& value_for) PLAIT_INLINE {
        [[maybe_unused]] Vec<T> weight;
        if constexpr (kCombine == Combine::weighted_sum)
          weight = load(weight_rows_[row] + tap * sweep_.weights.pitch + channel, lanes);
        PLAIT_UNROLL for (int p = 0; p < kWindowPixels; ++p) {
          if constexpr (kCombine == Combine::weighted_sum)
            totals[p] = hn::MulAdd(value_for(p), weight, totals[p]);
          if constexpr (kCombine == Combine::max) totals[p] = maximum(value_for(p), totals[p]);
          if constexpr (kCombine == Combine::average) totals[p] = hn::Add(value_for(p), totals[p]);
        }
      };
      if constexpr (kWidth != 0) {
        Vec<T> values[kSpan];
        PLAIT_UNROLL for (int i = 0; i < kSpan; ++i) values[i] = load(entries[i] + channel, lanes);
        PLAIT_UNROLL for (int tap = 0; tap < kWidth; ++tap) {
          add_tap(tap, [&](int p) PLAIT_INLINE { return values[p * kStride + tap]; });
        }
      } else {
        for (std::int64_t tap = 0; tap < slide_.kernel; ++tap) {
          add_tap(tap, [&](int p)
                           PLAIT_INLINE { return load(entries[tap * kWindowPixels + p] + channel, lanes); });
        }
      }
    }
  }

  const Sweep<T> sweep_;
  const ops::Slide slide_;
  const T** const input_rows_;
  const T** const weight_rows_;
  const T** const table_;
  T* const filler_;
  std::int64_t rows_ = 0;
};

template <class T, Combine kCombine, int kWidth, int kStride>
HWY_NOINLINE void sweep_lines(const Sweep<T>& sweep) {
  LineSweeper<T, kCombine, kWidth, kStride> sweeper(sweep);
  for (std::int64_t line = sweep.first_line; line < sweep.end_line; ++line) sweeper.run(line);
}

template <class T, Combine kCombine>
void sweep_any(const Sweep<T>& sweep) {
  if constexpr (std::is_same_v<T, float> && kLanes<T> > 1) {
    const ops::Slide& slide = sweep.geometry->slides[2];
    const auto is = [&](int width, int stride) {
      return slide.kernel == width && slide.stride == stride && slide.dilation == 1;
    };
    if (is(3, 1)) return sweep_lines<T, kCombine, 3, 1>(sweep);
    if (is(3, 2)) return sweep_lines<T, kCombine, 3, 2>(sweep);
    if constexpr (kCombine == Combine::weighted_sum) {
      if (is(5, 1)) return sweep_lines<T, kCombine, 5, 1>(sweep);
      if (is(7, 1)) return sweep_lines<T, kCombine, 7, 1>(sweep);
    }
  }
  sweep_lines<T, kCombine, 0, 0>(sweep);
}

/// Copies `length` elements for each of `count` pixels. The i-th starts at `start + i * step` in a row of the
/// input, of which only [0, limit) is not padding.
template <class T>
HWY_INLINE void copy_runs(const T* row, std::int64_t start, std::int64_t step, std::int64_t limit,
                          std::int64_t length, Rows<T> into, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i, start += step) {
    if (HWY_LIKELY(start >= 0 && start + length <= limit)) {
      copy_elements(row + start, into.at(i), length);
      continue;
    }
    fill_elements(T{0}, into.at(i), length);
    const std::int64_t begin = std::max<std::int64_t>(start, 0);
    const std::int64_t end = std::min(start + length, limit);
    if (begin < end) copy_elements(row + begin, into.at(i, begin - start), end - begin);
  }
}

template <class T>
void gather_patches(const Geometry& geometry, const T* input, std::int64_t first_row, std::int64_t rows,
                    std::int64_t first_column, std::int64_t columns, Rows<T> into) {
  const auto& [slides, map, output] = geometry;
  const std::int64_t pitch = map.strides[2];
  // Where pixels touch, a whole row of the window is one run. That is what makes three channels quick.
  const std::int64_t taps_per_run = pitch == map.channels && slides[2].dilation == 1 ? slides[2].kernel : 1;
  const std::int64_t run_length = taps_per_run * map.channels;

  for (std::int64_t row = 0; row < rows;) {
    const Geometry::Line line = geometry.line((first_row + row) / geometry.line_length());
    const std::int64_t x = (first_row + row) % geometry.line_length();
    const std::int64_t count = std::min(rows - row, geometry.line_length() - x);
    for (std::int64_t column = 0; column < columns;) {
      const std::int64_t tap = (first_column + column) / run_length * taps_per_run;
      const std::int64_t skipped = (first_column + column) % run_length;
      const std::int64_t length = std::min(columns - column, run_length - skipped);
      const std::int64_t z = slides[0].source(line.z, tap / slides[2].kernel / slides[1].kernel);
      const std::int64_t y = slides[1].source(line.y, tap / slides[2].kernel % slides[1].kernel);
      const bool inside = z >= 0 && z < map.extents[0] && y >= 0 && y < map.extents[1];
      copy_runs(inside ? input + map.at(line.image, z, y, 0) : input,
                slides[2].source(x, tap % slides[2].kernel) * pitch + skipped, slides[2].stride * pitch,
                inside ? map.extents[2] * pitch : 0, length, into.from(row, column), count);
      column += length;
    }
    row += count;
  }
}

template <class T>
WindowKernels<T> table() {
  return {sweep_any<T, Combine::weighted_sum>, sweep_any<T, Combine::max>, sweep_any<T, Combine::average>,
          gather_patches<T>};
}

PerType<WindowKernels> window_tables() { return {table<float>(), table<double>()}; }

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(window_tables);
PerType<WindowKernels> window_kernels() { return HWY_DYNAMIC_DISPATCH(window_tables)(); }

}  // namespace plait::cpu
#endif
