// Windows three pixels wide and at most three high, which are most of those in networks. For one vector of
// channels the weights fit in registers, so the window slides along a line and loads each column once.
#if defined(PLAIT_KERNELS_SMALL_WINDOW_INL_HPP_) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_KERNELS_SMALL_WINDOW_INL_HPP_
#undef PLAIT_KERNELS_SMALL_WINDOW_INL_HPP_
#else
#define PLAIT_KERNELS_SMALL_WINDOW_INL_HPP_
#endif

#include <algorithm>
#include <limits>

#include "kernels/simd-inl.hpp"
#include "kernels/window.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

/// Calls `body(i)` for each i below `kCount`. Unlike a nest of loops, this is unrolled before g++ decides
/// which arrays can live in registers.
template <int kCount, class Body>
HWY_INLINE void unrolled(const Body& body) {
  if constexpr (kCount > 0) {
    unrolled<kCount - 1>(body);
    body(kCount - 1);
  }
}

enum class Combine : std::uint8_t { weighted_sum, max, average };

/// What stands for the padding.
template <class T, Combine kCombine>
inline constexpr T kNeutral = 0;
template <class T>
inline constexpr T kNeutral<T, Combine::max> =
    std::is_integral_v<T> ? std::numeric_limits<T>::lowest() : -std::numeric_limits<T>::infinity();

inline bool is_small(const Geometry& geometry) {
  const auto& [depth, down, across] = geometry.slides;
  const bool is_flat = depth.kernel == 1 && depth.pad_before + depth.pad_after == 0;
  return is_flat && down.kernel <= 3 && across.kernel == 3 && across.dilation == 1 && across.stride <= 2;
}

/// Some pixels of one line, and the rows of the input under them.
struct SmallRun {
  std::array<const float*, 3> rows;     ///< From the first window's corner, which may lie in the padding.
  std::array<std::int64_t, 3> strides;  ///< 0 for a row of padding.
  std::array<const float*, 3> weights;  ///< Null for a weight of one.
  float real_rows;
  std::int64_t column;  ///< The column of the first window's corner.
  std::int64_t pixels;
  Rows<float> output;
  Finish<float> finish;
};

template <Combine kCombine, int kStride>
HWY_NOINLINE void slide_along(const SmallRun run, std::int64_t channels, std::int64_t width,
                              std::int64_t weight_pitch) {
  using V = Vec<float>;
  constexpr bool kWeighs = kCombine == Combine::weighted_sum;
  const auto is_real = [&](std::int64_t column) {
    return static_cast<std::uint64_t>(column) < static_cast<std::uint64_t>(width);
  };
  const auto pool = [](V a, V b)
                        PLAIT_INLINE { return kCombine == Combine::max ? maximum(a, b) : hn::Add(a, b); };
  const V low = splat(run.finish.clamps ? run.finish.low : -INFINITY);
  const V high = splat(run.finish.clamps ? run.finish.high : INFINITY);

  for (std::int64_t next = 0; next < channels; next += kLanes<float>) {
    const std::int64_t channel = std::min(next, channels - kLanes<float>);  // a ragged last vector overlaps
    V weights[3][3];
    unrolled<9>([&](int i) PLAIT_INLINE {
      const float* const row = kWeighs ? run.weights[i / 3] : nullptr;
      weights[i / 3][i % 3] = row ? load(row + i % 3 * weight_pitch + channel) : splat(0.0F);
    });
    const auto start = [&]() PLAIT_INLINE {
      return kWeighs ? load(run.finish.bias + channel) : splat(kNeutral<float, kCombine>);
    };
    const float* rows[3] = {run.rows[0] + channel, run.rows[1] + channel, run.rows[2] + channel};
    std::int64_t column = run.column;

    // totals[t] belongs to the window that has the next column under tap t. The bits of `taps` say which
    // exist.
    V totals[3] = {start(), start(), start()};
    const auto take_column = [&](unsigned taps) PLAIT_INLINE {
      const auto for_each_tap = [&](const auto& visit) PLAIT_INLINE {
        unrolled<3>([&](int i) PLAIT_INLINE {
          if (((taps << i) & 4) != 0) visit(2 - i);
        });
      };
      if (HWY_LIKELY(is_real(column))) {
        if constexpr (kWeighs) {
          unrolled<3>([&](int row) PLAIT_INLINE {
            const V value = load(rows[row]);
            for_each_tap([&](int tap)
                             PLAIT_INLINE { multiply_add<float>(totals[tap], value, weights[row][tap]); });
          });
        } else {
          const V value = pool(pool(load(rows[0]), load(rows[1])), load(rows[2]));
          for_each_tap([&](int tap)
                           PLAIT_INLINE { totals[tap] = tap == 0 ? value : pool(totals[tap], value); });
        }
      }
      unrolled<3>([&](int row) PLAIT_INLINE { rows[row] += run.strides[row]; });
      ++column;
    };
    const auto shift = [&]() PLAIT_INLINE {
      totals[2] = totals[1];
      totals[1] = totals[0];
      totals[0] = start();
    };

    take_column(0b001);
    shift();
    if constexpr (kStride == 1) {
      take_column(0b011);
      shift();
    }
    float* output = run.output.data + channel;
    for (std::int64_t pixel = 0; pixel < run.pixels; ++pixel, output += run.output.pitch) {
      if constexpr (kStride == 2) {
        take_column(0b010);
        shift();
      }
      take_column(kStride == 1 ? 0b111 : 0b101);
      V result = totals[2];
      shift();
      if constexpr (kWeighs) {
        if (HWY_UNLIKELY(run.finish.addend.data))
          result = hn::Add(result, load(run.finish.addend.at(pixel, channel)));
        result = at_most(high, at_least(low, result));
      } else if constexpr (kCombine == Combine::average) {
        const std::int64_t real_columns = std::min(column, width) - std::max<std::int64_t>(column - 3, 0);
        result = hn::Div(result, splat(std::max(1.0F, run.real_rows * static_cast<float>(real_columns))));
      }
      store(result, output);
    }
  }
}

/// There is at least a vector of channels.
template <Combine kCombine>
void slide_small(const WindowJob<float>& job) {
  // A run's lines of input and output stay in the first-level cache from one vector of channels to the next.
  constexpr std::int64_t kMostPixels = 32;
  const auto& [slides, input, output] = *job.geometry;
  auto* const filler = reinterpret_cast<float*>(job.scratch);
  fill_elements(kNeutral<float, kCombine>, filler, job.channels);
  const auto slide = slides[2].stride == 1 ? slide_along<kCombine, 1> : slide_along<kCombine, 2>;

  for (std::int64_t done = 0; done < job.pixels;) {
    const Geometry::Line line = job.geometry->line((job.first_pixel + done) / output[2]);
    const std::int64_t x = (job.first_pixel + done) % output[2];
    SmallRun run{{filler, filler, filler},
                 {},
                 {},
                 0,
                 slides[2].source(x),
                 std::min({kMostPixels, output[2] - x, job.pixels - done}),
                 job.output.from(done),
                 job.finish.from(done)};
    if (run.finish.bias == nullptr) run.finish.bias = filler;
    for (auto [y, end] = slides[1].taps(line.y, input.extents[1]); y < end; ++y, ++run.real_rows) {
      run.rows[y] =
          job.input + input.at(line.image, slides[0].source(line.z), slides[1].source(line.y, y), run.column);
      run.strides[y] = input.strides[2];
      run.weights[y] = job.weights.from(3 * y).data;
    }
    slide(run, job.channels, input.extents[2], job.weights.pitch);
    done += run.pixels;
  }
}

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
