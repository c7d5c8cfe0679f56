// Winograd's transforms, derived from Toom-Cook multiplication at the points 0, +p and -p for a few p, and
// infinity.
//
// With M(x) the product of (x - point) over the finite points, the input's transform has for each of them the
// coefficients of M(x) / (x - point), and for infinity those of M(x). The weights and the output are
// evaluated at the points. Since M(x) = x Q(x^2), each pair of points shares an even and an odd sum.
#include <algorithm>

#include "kernels/window.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/winograd.cpp"
#include <hwy/foreach_target.h>

#include "kernels/winograd_range-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

using V = Vec<float>;

/// factor * value + sum, for a factor that is known once loops are unrolled. Additions have units of their
/// own on some processors, and need no register for the factor.
HWY_INLINE V add_multiple(float factor, V value, V sum) {
  if (factor == 1) return hn::Add(sum, value);
  if (factor == -1) return hn::Sub(sum, value);
  return factor > 0 ? hn::MulAdd(splat(factor), value, sum) : hn::NegMulAdd(splat(-factor), value, sum);
}

/// The transforms along one axis, from `kSize` inputs to `kSize` points, in the order 0, +p, -p, ...,
/// infinity.
template <int kSize>
struct Transform {
  static constexpr int kPairs = kSize / 2 - 1;

  /// Near 1 and to each other's reciprocals, which keeps rounding errors small.
  static constexpr std::array<double, 3> kP =
      kSize == 6 ? std::array{0.625, 1.5, 0.0} : std::array{1.0, 0.5, 2.0};

  /// The coefficients of Q(y), the product of (y - p^2), leaving out pair `skip`.
  static constexpr std::array<float, 4> q_without(int skip) {
    std::array<double, 4> q = {1};
    for (int pair = 0; pair < kPairs; ++pair) {
      for (int i = 3; pair != skip && i >= 0; --i) q[i] = (i > 0 ? q[i - 1] : 0) - kP[pair] * kP[pair] * q[i];
    }
    return {static_cast<float>(q[0]), static_cast<float>(q[1]), static_cast<float>(q[2]),
            static_cast<float>(q[3])};
  }
  static constexpr std::array<std::array<float, 4>, 4> kQ = {q_without(0), q_without(1), q_without(2),
                                                             q_without(-1)};

  /// p^0, p^1, ... for each pair.
  static constexpr auto kPowers = [] {
    std::array<std::array<float, kSize>, 3> powers{};
    for (int pair = 0; pair < kPairs; ++pair) {
      for (int i = 0; i < kSize; ++i)
        powers[pair][i] = i == 0 ? 1 : powers[pair][i - 1] * static_cast<float>(kP[pair]);
    }
    return powers;
  }();

  /// 1 / M'(p) for each pair, and then for 0.
  static constexpr auto kWeightScale = [] {
    std::array<double, 4> derivative = {2 * kP[0] * kP[0], 2 * kP[1] * kP[1], 2 * kP[2] * kP[2], 1};
    std::array<float, 4> scale{};
    for (int i = 0; i < 4; ++i) {
      for (int pair = 0; pair < kPairs; ++pair) {
        if (pair != i) derivative[i] *= (i < 3 ? kP[i] * kP[i] : 0) - kP[pair] * kP[pair];
      }
      if (i < kPairs || i == 3) scale[i] = static_cast<float>(1 / derivative[i]);
    }
    return scale;
  }();

  /// The sum of q[i] * values[first + 2 i], for a monic q of `kDegree`.
  template <int kDegree>
  static HWY_INLINE V alternate_sum(const std::array<float, 4>& q, const V (&values)[kSize], int first) {
    V sum = values[first + 2 * kDegree];
    PLAIT_UNROLL for (int i = 0; i < kDegree; ++i) sum = add_multiple(q[i], values[first + 2 * i], sum);
    return sum;
  }

  static HWY_INLINE void input(const V (&in)[kSize], V (&out)[kSize]) {
    out[0] = alternate_sum<kPairs>(kQ[3], in, 0);
    PLAIT_UNROLL for (int pair = 0; pair < kPairs; ++pair) {
      const V even = alternate_sum<kPairs - 1>(kQ[pair], in, 2);
      const V odd = alternate_sum<kPairs - 1>(kQ[pair], in, 1);
      out[2 * pair + 1] = add_multiple(kPowers[pair][1], odd, even);
      out[2 * pair + 2] = add_multiple(-kPowers[pair][1], odd, even);
    }
    out[kSize - 1] = alternate_sum<kPairs>(kQ[3], in, 1);
  }

  template <int kKernel>
  static HWY_INLINE void weights(const V (&in)[kKernel], V (&out)[kSize]) {
    out[0] = hn::Mul(in[0], splat(kWeightScale[3]));
    PLAIT_UNROLL for (int pair = 0; pair < kPairs; ++pair) {
      V parts[2] = {splat(0.0F), splat(0.0F)};
      PLAIT_UNROLL for (int i = 0; i < kKernel; ++i) {
        parts[i % 2] = hn::MulAdd(splat(kPowers[pair][i] * kWeightScale[pair]), in[i], parts[i % 2]);
      }
      out[2 * pair + 1] = hn::Add(parts[0], parts[1]);
      out[2 * pair + 2] = hn::Sub(parts[0], parts[1]);
    }
    out[kSize - 1] = in[kKernel - 1];
  }

  template <int kTile>
  static HWY_INLINE void output(const V (&in)[kSize], V (&out)[kTile]) {
    PLAIT_UNROLL for (int pair = 0; pair < kPairs; ++pair) {
      const V parts[2] = {hn::Add(in[2 * pair + 1], in[2 * pair + 2]),
                          hn::Sub(in[2 * pair + 1], in[2 * pair + 2])};
      PLAIT_UNROLL for (int i = 0; i < kTile; ++i) {
        const float power = kPowers[pair][i];
        if (pair > 0) out[i] = add_multiple(power, parts[i % 2], out[i]);
        if (pair == 0) out[i] = power == 1 ? parts[i % 2] : hn::Mul(splat(power), parts[i % 2]);
      }
    }
    out[0] = hn::Add(out[0], in[0]);
    out[kTile - 1] = hn::Add(out[kTile - 1], in[kSize - 1]);
  }
};

/// Vectors of channels that go through a transform together, so that each cache line is visited once.
constexpr int kRunVectors = std::max(kLineVectors, 2);

/// Applies a transform from `kIn` to `kOut` values along both axes, to `kVectors` vectors side by side.
/// `get(x, vector, values)` fills in a column of the input, and `put(y, vector, values)` takes a row of
/// results.
template <int kIn, int kOut, int kVectors, class Along, class Get, class Put>
HWY_INLINE void transform_2d(const Along& along, const Get& get, const Put& put) {
  V half_done[kOut][kVectors][kIn];
  for (int x = 0; x < kIn; ++x) {
    PLAIT_UNROLL for (int v = 0; v < kVectors; ++v) {
      V in[kIn];
      V out[kOut];
      get(x, v, in);
      along(in, out);
      PLAIT_UNROLL for (int y = 0; y < kOut; ++y) half_done[y][v][x] = out[y];
    }
  }
  for (int y = 0; y < kOut; ++y) {
    PLAIT_UNROLL for (int v = 0; v < kVectors; ++v) {
      V out[kOut];
      along(half_done[y][v], out);
      put(y, v, out);
    }
  }
}

/// Calls `body.operator()<vectors>(first, lanes)` on runs of vectors that make up `count` channels.
template <class Body>
HWY_INLINE void for_each_run(std::int64_t count, const Body& body) {
  constexpr std::int64_t kRun = kRunVectors * kLanes<float>;
  const std::int64_t rest = count / kRun * kRun;
  for (std::int64_t first = 0; first < rest; first += kRun)
    body.template operator()<kRunVectors>(first, Whole());
  for_each_vector<float>(count - rest, [&](std::int64_t i, auto lanes)
                                           PLAIT_INLINE { body.template operator()<1>(rest + i, lanes); });
}

/// Calls `visit(i, first + i * stride)`, with one register for all the addresses.
template <int kCount, class Float, class Visit>
HWY_INLINE void for_each_strided(Float* first, std::int64_t stride, const Visit& visit) {
  PLAIT_UNROLL for (int i = 0; i < kCount; ++i, first += stride) {
    make_opaque(first);
    visit(i, first);
  }
}

template <int kSize>
void transform_input(const WinogradTiles& tiles, const float* input, const float* zeros,
                     WeightRange weights) {
  const ops::Slides3& slides = tiles.geometry->slides;
  const ops::Map3 map = tiles.geometry->input;
  const std::int64_t point_stride = tiles.point_stride;
  const std::int64_t size = kSize - slides[2].kernel + 1;
  for (std::int64_t tile = 0; tile < tiles.count; ++tile) {
    const OutputTile outputs(*tiles.geometry, size, tiles.first + tile);
    const std::int64_t top = slides[1].source(outputs.y);
    const std::int64_t left = slides[2].source(outputs.x);
    const float* pixels[kSize][kSize];  // by column
    for (std::int64_t x = left; x < left + kSize; ++x) {
      for (std::int64_t y = top; y < top + kSize; ++y) {
        const bool inside = y >= 0 && y < map.extents[1] && x >= 0 && x < map.extents[2];
        pixels[x - left][y - top] = inside ? input + map.at(outputs.image, 0, y, x) : zeros;
      }
    }
    float* const points = tiles.points.at(tile);
    TileRange range(weights, map.channels);
    for_each_run(map.channels, [&]<int kVectors>(std::int64_t channel, auto lanes) PLAIT_INLINE {
      transform_2d<kSize, kSize, kVectors>(
          [](const auto& in, auto& out) PLAIT_INLINE { Transform<kSize>::input(in, out); },
          [&](int x, int v, V* column) PLAIT_INLINE {
            const std::int64_t first = channel + v * kLanes<float>;
            PLAIT_UNROLL for (int y = 0; y < kSize; ++y) column[y] = load(pixels[x][y] + first, lanes);
            range.include<kSize>(column, first);
          },
          [&](int y, int v, const V* row) PLAIT_INLINE {
            for_each_strided<kSize>(points + y * kSize * point_stride + channel + v * kLanes<float>,
                                    point_stride,
                                    [&](int x, float* into) PLAIT_INLINE { store(row[x], into); });
          });
    });
    tiles.is_even[tile] = range.is_even(pixels, zeros, slides[2].kernel, outputs);
  }
}

template <int kSize, int kTile>
void transform_output(const WinogradTiles& tiles, std::int64_t features, const Finish<float>& map_finish,
                      Rows<float> map) {
  const std::int64_t width = tiles.geometry->output[2];
  const std::int64_t point_stride = tiles.point_stride;
  for (std::int64_t tile = 0; tile < tiles.count; ++tile) {
    if (!tiles.is_even[tile]) continue;
    const OutputTile outputs(*tiles.geometry, kTile, tiles.first + tile);
    const Rows<float> output = map.from(outputs.first_pixel);
    const Finish<float> finish = map_finish.from(outputs.first_pixel);
    const std::int64_t columns = outputs.columns;
    const float* const points = tiles.points.at(tile);
    for_each_run(features, [&]<int kVectors>(std::int64_t first, auto lanes) PLAIT_INLINE {
      transform_2d<kSize, kTile, kVectors>(
          [](const auto& in, auto& out) PLAIT_INLINE { Transform<kSize>::output(in, out); },
          [&](int x, int v, V* column) PLAIT_INLINE {
            for_each_strided<kSize>(points + x * point_stride + first + v * kLanes<float>,
                                    kSize * point_stride,
                                    [&](int y, const float* from) PLAIT_INLINE { column[y] = load(from); });
          },
          [&](int y, int v, V* row) PLAIT_INLINE {
            if (y >= outputs.rows) return;
            const std::int64_t feature = first + v * kLanes<float>;
            if (finish.bias) {
              const V bias = load(finish.bias + feature, lanes);
              PLAIT_UNROLL for (int x = 0; x < kTile; ++x) row[x] = hn::Add(row[x], bias);
            }
            if (finish.addend.data) {
              for_each_strided<kTile>(finish.addend.at(y * width, feature), finish.addend.pitch,
                                      [&](int x, const float* from) PLAIT_INLINE {
                                        if (x < columns) row[x] = hn::Add(row[x], load(from, lanes));
                                      });
            }
            if (finish.clamps) {
              PLAIT_UNROLL for (int x = 0; x < kTile; ++x) row[x] =
                  at_most(splat(finish.high), at_least(splat(finish.low), row[x]));
            }
            for_each_strided<kTile>(output.at(y * width, feature), output.pitch,
                                    [&](int x, float* into) PLAIT_INLINE {
                                      if (x < columns) store(row[x], into, lanes);
                                    });
          });
    });
  }
}

template <int kSize, int kKernel>
void transform_weights(Rows<const float> taps, Rows<float> points, std::int64_t count) {
  for (std::int64_t i = 0; i < count; i += kLanes<float>) {
    transform_2d<kKernel, kSize, 1>(
        [](const auto& in, auto& out) PLAIT_INLINE { Transform<kSize>::weights(in, out); },
        [&](int x, int /*v*/, V* column) PLAIT_INLINE {
          PLAIT_UNROLL for (int y = 0; y < kKernel; ++y) column[y] = load(taps.at(y * kKernel + x, i));
        },
        [&](int y, int /*v*/, const V* row) PLAIT_INLINE {
          PLAIT_UNROLL for (int x = 0; x < kSize; ++x) store(row[x], points.at(y * kSize + x, i));
        });
  }
}

template <int kTile, int kKernel, int kSize = kTile + kKernel - 1>
WinogradKernels table() {
  return {transform_input<kSize>, transform_output<kSize, kTile>, transform_weights<kSize, kKernel>,
          find_gains, has_weak_taps};
}

WinogradKernels winograd_table(std::int64_t tile, std::int64_t kernel) {
  if (kernel == 5) return tile == 2 ? table<2, 5>() : table<4, 5>();
  if (tile == 2) return table<2, 3>();
  return tile == 4 ? table<4, 3>() : table<6, 3>();
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(winograd_table);
WinogradKernels winograd_kernels(std::int64_t tile, std::int64_t kernel) {
  return HWY_DYNAMIC_DISPATCH(winograd_table)(tile, kernel);
}

}  // namespace plait::cpu
#endif
