// Windows over channels-last maps, a vector of channels at a time.
#include "kernels/window.hpp"

#include <algorithm>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/window.cpp"
#include <hwy/foreach_target.h>

#include "kernels/small_window-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

/// Vectors of channels that are computed at once: whole cache lines, and enough sums to hide their latency.
constexpr int kGroupVectors = std::max(kLineVectors, 2);

/// Computes a line a few pixels at a time, through a table of the input pixels under their windows. Those in
/// the padding point at a filler, so that edges cost no branches.
///
/// Where the window's width and stride are known (not 0), neighbouring windows share their loads.
template <class T, Combine kCombine, int kWidth, int kStride>
class LineSlider {
 public:
  explicit LineSlider(const WindowJob<T>& job)
      : job_(job),
        slide_(job.geometry->slides[2]),
        input_rows_(reinterpret_cast<const T**>(job.scratch)),
        weight_rows_(input_rows_ + job.geometry->taps()),
        table_(weight_rows_ + job.geometry->taps()),
        filler_(reinterpret_cast<T*>(table_ + job.geometry->taps() * kWindowPixels)),
        bias_(job.finish.bias ? job.finish.bias : filler_) {
    fill_elements(kNeutral<T, kCombine>, filler_, job.channels);
  }

  HWY_INLINE void run() {
    const std::int64_t length = job_.geometry->line_length();
    std::int64_t line = job_.first_pixel / length;
    std::int64_t x = job_.first_pixel % length;
    for (std::int64_t done = 0; done < job_.pixels; ++line, x = 0) {
      find_rows(job_.geometry->line(line));
      for (const std::int64_t end = std::min(length, x + job_.pixels - done); x < end;) {
        const std::int64_t pixels = std::min(kWindowPixels, end - x);
        compute_pixels(x, done, pixels);
        x += pixels;
        done += pixels;
      }
    }
  }

 private:
  static constexpr int kSpan = (kWindowPixels - 1) * kStride + kWidth;

  std::int64_t entries_per_row() const { return kWidth != 0 ? kSpan : slide_.kernel * kWindowPixels; }

  /// Lists the rows of the input that the line's windows cover.
  void find_rows(const Geometry::Line& line) {
    const auto& [slides, input, output] = *job_.geometry;
    rows_ = 0;
    for (auto [z, z_end] = slides[0].taps(line.z, input.extents[0]); z < z_end; ++z) {
      for (auto [y, y_end] = slides[1].taps(line.y, input.extents[1]); y < y_end; ++y, ++rows_) {
        input_rows_[rows_] =
            job_.input + input.at(line.image, slides[0].source(line.z, z), slides[1].source(line.y, y), 0);
        weight_rows_[rows_] = job_.weights.from((z * slides[1].kernel + y) * slide_.kernel).data;
      }
    }
  }

  HWY_INLINE void fill_table(std::int64_t x) {
    const std::int64_t width = job_.geometry->input.extents[2];
    const std::int64_t stride = job_.geometry->input.strides[2];
    const std::int64_t entries = entries_per_row();
    const std::int64_t first = slide_.source(x);
    const bool is_inside = kWidth != 0 && first >= 0 && first + kSpan <= width;
    for (std::int64_t row = 0; row < rows_; ++row) {
      const T* const pixels = input_rows_[row];
      const T** const into = table_ + row * entries;
      if (is_inside) {
        PLAIT_UNROLL for (int i = 0; i < kSpan; ++i) into[i] = pixels + (first + i) * stride;
        continue;
      }
      for (std::int64_t i = 0; i < entries; ++i) {
        const std::int64_t source =
            kWidth != 0 ? first + i : slide_.source(x + i % kWindowPixels, i / kWindowPixels);
        into[i] = source >= 0 && source < width ? pixels + source * stride : filler_;
      }
    }
  }

  /// Where some pixels go, and what is added to them. If there are too few, the last is repeated.
  struct Places {
    T* outputs[kWindowPixels];
    const T* addends[kWindowPixels];
    T counts[kWindowPixels];  // of the taps in an average
  };

  /// `x` is their place on the line, and `first` in the output.
  HWY_INLINE void compute_pixels(std::int64_t x, std::int64_t first, std::int64_t pixels) {
    fill_table(x);
    Places places;
    PLAIT_UNROLL for (std::int64_t p = 0; p < kWindowPixels; ++p) {
      const std::int64_t pixel = first + std::min(p, pixels - 1);
      places.outputs[p] = job_.output.at(pixel);
      if constexpr (kCombine == Combine::weighted_sum)
        places.addends[p] = job_.finish.addend.from(pixel).data;
      if constexpr (kCombine == Combine::average)
        places.counts[p] =
            std::max<T>(1, rows_ * slide_.taps(x + p, job_.geometry->input.extents[2]).count());
    }
    const std::int64_t channels = job_.channels;
    if constexpr (kWidth == 0) {
      for_each_vector<T>(channels, [&](std::int64_t channel, auto lanes)
                                       PLAIT_INLINE { compute<1>(places, channel, lanes); });
    } else {
      constexpr std::int64_t kGroup = kGroupVectors * kLanes<T>;
      std::int64_t channel = 0;
      for (; channel + kGroup <= channels; channel += kGroup)
        compute<kGroupVectors>(places, channel, Whole());
      // A ragged last vector overlaps the one before.
      for (; channel < channels; channel += kLanes<T>)
        compute<1>(places, std::min(channel, channels - kLanes<T>), Whole());
    }
  }

  template <int kVectors, class Lanes>
  HWY_INLINE void compute(const Places& places, std::int64_t channel, Lanes lanes) {
    Vec<T> totals[kVectors][kWindowPixels];
    // Backwards, so that the repeats of a last pixel are stored before it.
    const auto for_each_total = [&](const auto& visit) PLAIT_INLINE {
      unrolled<kVectors * kWindowPixels>([&](int i) PLAIT_INLINE {
        const int p = kWindowPixels - 1 - i / kVectors;
        visit(totals[i % kVectors][p], p, channel + i % kVectors * kLanes<T>);
      });
    };
    const Finish<T>& finish = job_.finish;
    for_each_total([&](Vec<T>& total, int /*p*/, std::int64_t at) PLAIT_INLINE {
      total = kCombine == Combine::weighted_sum ? load(bias_ + at, lanes) : splat(kNeutral<T, kCombine>);
    });

    for (std::int64_t row = 0; row < rows_; ++row) {
      const T* const* entries = table_ + row * entries_per_row();
      unrolled<kVectors>([&](int v) PLAIT_INLINE {
        combine_row(entries, weight_rows_[row], channel + v * kLanes<T>, lanes, totals[v]);
      });
    }

    if constexpr (kCombine == Combine::weighted_sum) {
      if (finish.addend.data) {
        for_each_total([&](Vec<T>& total, int p, std::int64_t at)
                           PLAIT_INLINE { total = hn::Add(total, load(places.addends[p] + at, lanes)); });
      }
      if (finish.clamps) {
        for_each_total([&](Vec<T>& total, int /*p*/, std::int64_t /*at*/) PLAIT_INLINE {
          total = at_most(splat(finish.high), at_least(splat(finish.low), total));
        });
      }
    }
    for_each_total([&](Vec<T>& total, int p, std::int64_t at) PLAIT_INLINE {
      if constexpr (kCombine == Combine::average) total = hn::Div(total, splat(places.counts[p]));
      store(total, places.outputs[p] + at, lanes);
    });
  }

  template <class Lanes>
  HWY_INLINE void combine_row(const T* const* entries, const T* weights, std::int64_t channel, Lanes lanes,
                              Vec<T> (&totals)[kWindowPixels]) {
    const auto weight_of = [&](std::int64_t tap) PLAIT_INLINE {
      return kCombine == Combine::weighted_sum ? load(weights + tap * job_.weights.pitch + channel, lanes)
                                               : splat(T{1});
    };
    const auto combine = [](Vec<T>& total, Vec<T> value, [[maybe_unused]] Vec<T> weight) PLAIT_INLINE {
      if constexpr (kCombine == Combine::weighted_sum) multiply_add<T>(total, value, weight);
      if constexpr (kCombine == Combine::max && std::is_integral_v<T>) total = hn::Max(value, total);
      if constexpr (kCombine == Combine::max && !std::is_integral_v<T>) total = maximum(value, total);
      if constexpr (kCombine == Combine::average) total = hn::Add(value, total);
    };
    if constexpr (kWidth != 0) {
      Vec<T> factors[kWidth];
      unrolled<kWidth>([&](int tap) PLAIT_INLINE { factors[tap] = weight_of(tap); });
      unrolled<kSpan>([&](int i) PLAIT_INLINE {
        const Vec<T> value = load(entries[i] + channel, lanes);
        unrolled<kWindowPixels>([&](int p) PLAIT_INLINE {
          if (const int tap = i - p * kStride; tap >= 0 && tap < kWidth)
            combine(totals[p], value, factors[tap]);
        });
      });
    } else {
      for (std::int64_t tap = 0; tap < slide_.kernel; ++tap) {
        const Vec<T> weight = weight_of(tap);
        unrolled<kWindowPixels>([&](int p) PLAIT_INLINE {
          combine(totals[p], load(entries[tap * kWindowPixels + p] + channel, lanes), weight);
        });
      }
    }
  }

  const WindowJob<T> job_;
  const ops::Slide slide_;
  const T** const input_rows_;
  const T** const weight_rows_;
  const T** const table_;
  T* const filler_;
  const T* const bias_;
  std::int64_t rows_ = 0;
};

template <class T, Combine kCombine, int kWidth, int kStride>
HWY_NOINLINE void slide_lines(const WindowJob<T>& job) {
  // A few channels at a time, so that the lines under a window and its weights stay in the first-level cache.
  constexpr std::int64_t kNearElements = (32 << 10) / sizeof(T);
  constexpr std::int64_t kUnit = 4 * kLineVectors * kLanes<T>;
  const auto& [slides, input, output] = *job.geometry;
  const std::int64_t for_each_channel =
      slides[0].kernel * slides[1].kernel * (std::min(input.extents[2], job.pixels * kStride) + kWidth);
  const std::int64_t most = kWidth >= 5
                                ? std::max<std::int64_t>(kNearElements / for_each_channel / kUnit, 1) * kUnit
                                : job.channels;
  WindowJob<T> part = job;
  for (std::int64_t first = 0; first < job.channels; first += part.channels) {
    part.channels = job.channels - first < most + kUnit ? job.channels - first : most;
    part.input = job.input + first;
    part.output = job.output.from(0, first);
    part.weights = job.weights.from(0, first);
    part.finish = job.finish.from(0, first);
    LineSlider<T, kCombine, kWidth, kStride>(part).run();
  }
}

template <class T, Combine kCombine>
void slide_any(const WindowJob<T>& job) {
  if constexpr (std::is_same_v<T, float> && kLanes<T> > 1) {
    // These kernels let a ragged last vector overlap, which would add twice an addend that is also the
    // output.
    if (job.channels >= kLanes<T> && (job.finish.addend.data == nullptr || job.channels % kLanes<T> == 0)) {
      if (is_small(*job.geometry)) return slide_small<kCombine>(job);
      const ops::Slide& slide = job.geometry->slides[2];
      const auto is = [&](int width, int stride) {
        return slide.kernel == width && slide.stride == stride && slide.dilation == 1;
      };
      if constexpr (kCombine == Combine::weighted_sum) {
        if (is(1, 1)) return slide_lines<T, kCombine, 1, 1>(job);
        if (is(3, 1)) return slide_lines<T, kCombine, 3, 1>(job);
        if (is(5, 1)) return slide_lines<T, kCombine, 5, 1>(job);
        if (is(5, 2)) return slide_lines<T, kCombine, 5, 2>(job);
        if (is(7, 1)) return slide_lines<T, kCombine, 7, 1>(job);
      } else {
        if (is(2, 2)) return slide_lines<T, kCombine, 2, 2>(job);
      }
    }
  }
  slide_lines<T, kCombine, 0, 0>(job);
}

/// Copies `length` elements for each of `count` pixels. The i-th starts at `start + i * step` in a row of the
/// input, of which only [0, limit) is not padding. A short run that `may_overrun` is copied as a whole
/// vector.
template <class T>
HWY_INLINE void copy_runs(const T* row, std::int64_t start, std::int64_t step, std::int64_t limit,
                          std::int64_t length, T padding, Rows<T> into, std::int64_t count,
                          bool may_overrun) {
  for (std::int64_t i = 0; i < count; ++i, start += step) {
    if (may_overrun && start >= 0 && start + kLanes<T> <= limit) {
      store(load(row + start), into.at(i));
      continue;
    }
    if (HWY_LIKELY(start >= 0 && start + length <= limit)) {
      copy_elements(row + start, into.at(i), length);
      continue;
    }
    fill_elements(padding, into.at(i), length);
    const std::int64_t begin = std::max<std::int64_t>(start, 0);
    const std::int64_t end = std::min(start + length, limit);
    if (begin < end) copy_elements(row + begin, into.at(i, begin - start), end - begin);
  }
}

template <class T>
void gather_patches(const Geometry& geometry, const T* input, T padding, std::int64_t first_row,
                    std::int64_t rows, std::int64_t first_column, std::int64_t columns, Rows<T> into) {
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
      // Where pixels have gaps, a line's last may end before its pitch does.
      const bool may_overrun =
          pitch == map.channels && length < kLanes<T> && column + kLanes<T> <= into.pitch;
      copy_runs(inside ? input + map.at(line.image, z, y, 0) : input,
                slides[2].source(x, tap % slides[2].kernel) * pitch + skipped, slides[2].stride * pitch,
                inside ? map.extents[2] * pitch : 0, length, padding, into.from(row, column), count,
                may_overrun);
      column += length;
    }
    row += count;
  }
}

template <class T>
WindowKernels<T> table() {
  return {slide_any<T, Combine::weighted_sum>, slide_any<T, Combine::max>, slide_any<T, Combine::average>,
          gather_patches<T>};
}

PerType<WindowKernels> window_tables() { return {table<float>(), table<double>()}; }
BytePools byte_pool_table() {
  return {slide_any<std::uint8_t, Combine::max>, slide_any<std::int8_t, Combine::max>};
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(window_tables);
PerType<WindowKernels> window_kernels() { return HWY_DYNAMIC_DISPATCH(window_tables)(); }
HWY_EXPORT(byte_pool_table);
BytePools byte_pools() { return HWY_DYNAMIC_DISPATCH(byte_pool_table)(); }

}  // namespace plait::cpu
#endif
