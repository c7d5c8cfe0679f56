// Winograd's transforms, derived from Toom-Cook multiplication at the points 0, +p and -p for a few p, and
// infinity.
//
// With M(x) the product of (x - point) over the finite points, the input's transform has for each of them the
// coefficients of M(x) / (x - point), and for infinity those of M(x). The weights and the output are
// evaluated at the points. Since M(x) = x Q(x^2), each pair of points shares an even and an odd sum.
#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/winograd.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

using V = Vec<float>;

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
    PLAIT_UNROLL for (int i = 0; i < kDegree; ++i) sum = hn::MulAdd(splat(q[i]), values[first + 2 * i], sum);
    return sum;
  }

  static HWY_INLINE void input(const V (&in)[kSize], V (&out)[kSize]) {
    out[0] = alternate_sum<kPairs>(kQ[3], in, 0);
    PLAIT_UNROLL for (int pair = 0; pair < kPairs; ++pair) {
      const V even = alternate_sum<kPairs - 1>(kQ[pair], in, 2);
      const V odd = alternate_sum<kPairs - 1>(kQ[pair], in, 1);
      out[2 * pair + 1] = hn::MulAdd(splat(kPowers[pair][1]), odd, even);
      out[2 * pair + 2] = hn::NegMulAdd(splat(kPowers[pair][1]), odd, even);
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
        const V power = splat(kPowers[pair][i]);
        out[i] = pair == 0 ? hn::Mul(power, parts[i % 2]) : hn::MulAdd(power, parts[i % 2], out[i]);
      }
    }
    out[0] = hn::Add(out[0], in[0]);
    out[kTile - 1] = hn::Add(out[kTile - 1], in[kSize - 1]);
  }
};

/// Applies a transform from `kIn` to `kOut` values along both axes: `get(y, x)` in, `put(y, x, value)` out.
template <int kIn, int kOut, class Along, class Get, class Put>
HWY_INLINE void transform_2d(const Along& along, const Get& get, const Put& put) {
  V half_done[kOut][kIn];
  for (int x = 0; x < kIn; ++x) {
    V in[kIn];
    V out[kOut];
    PLAIT_UNROLL for (int y = 0; y < kIn; ++y) in[y] = get(y, x);
    along(in, out);
    PLAIT_UNROLL for (int y = 0; y < kOut; ++y) half_done[y][x] = out[y];
  }
  for (int y = 0; y < kOut; ++y) {
    V out[kOut];
    along(half_done[y], out);
    PLAIT_UNROLL for (int x = 0; x < kOut; ++x) put(y, x, out[x]);
  }
}

/// The first output pixel of a tile.
struct Corner {
  Corner(const Geometry& geometry, std::int64_t size, std::int64_t tile) {
    const std::int64_t down = (geometry.output[1] + size - 1) / size;
    const std::int64_t across = (geometry.output[2] + size - 1) / size;
    image = tile / across / down;
    y = tile / across % down * size;
    x = tile % across * size;
  }
  std::int64_t image, y, x;
};

template <int kSize>
void transform_input(const WinogradTiles& tiles, const float* input, const float* zeros) {
  const ops::Slides3& slides = tiles.geometry->slides;
  const ops::Map3 map = tiles.geometry->input;
  const std::int64_t point_stride = tiles.point_stride;
  for (std::int64_t tile = 0; tile < tiles.count; ++tile) {
    const Corner corner(*tiles.geometry, kSize - slides[2].kernel + 1, tiles.first + tile);
    const std::int64_t top = slides[1].source(corner.y);
    const std::int64_t left = slides[2].source(corner.x);
    const float* pixels[kSize][kSize];
    for (std::int64_t y = top; y < top + kSize; ++y) {
      for (std::int64_t x = left; x < left + kSize; ++x) {
        const bool inside = y >= 0 && y < map.extents[1] && x >= 0 && x < map.extents[2];
        pixels[y - top][x - left] = inside ? input + map.at(corner.image, 0, y, x) : zeros;
      }
    }
    float* const points = tiles.points.at(tile);
    for_each_vector<float>(map.channels, [&](std::int64_t channel, auto lanes) PLAIT_INLINE {
      transform_2d<kSize, kSize>(
          [](const auto& in, auto& out) PLAIT_INLINE { Transform<kSize>::input(in, out); },
          [&](int y, int x) PLAIT_INLINE { return load(pixels[y][x] + channel, lanes); },
          [&](int y, int x, V value)
              PLAIT_INLINE { store(value, points + (y * kSize + x) * point_stride + channel); });
    });
  }
}

template <int kSize, int kTile>
void transform_output(const WinogradTiles& tiles, std::int64_t features, const Finish<float>& map_finish,
                      Rows<float> map) {
  const std::int64_t height = tiles.geometry->output[1];
  const std::int64_t width = tiles.geometry->output[2];
  const std::int64_t point_stride = tiles.point_stride;
  for (std::int64_t tile = 0; tile < tiles.count; ++tile) {
    const Corner corner(*tiles.geometry, kTile, tiles.first + tile);
    const std::int64_t first_pixel = (corner.image * height + corner.y) * width + corner.x;
    const Rows<float> output = map.from(first_pixel);
    const Finish<float> finish = map_finish.from(first_pixel);
    const float* const points = tiles.points.at(tile);
    for_each_vector<float>(features, [&](std::int64_t feature, auto lanes) PLAIT_INLINE {
      transform_2d<kSize, kTile>(
          [](const auto& in, auto& out) PLAIT_INLINE { Transform<kSize>::output(in, out); },
          [&](int y, int x) PLAIT_INLINE { return load(points + (y * kSize + x) * point_stride + feature); },
          [&](int y, int x, V value) PLAIT_INLINE {
            if (corner.y + y >= height || corner.x + x >= width) return;
            store(apply(finish, value, y * width + x, feature, lanes), output.at(y * width + x, feature),
                  lanes);
          });
    });
  }
}

template <int kSize, int kKernel>
void transform_weights(Rows<const float> taps, Rows<float> points, std::int64_t count) {
  for (std::int64_t i = 0; i < count; i += kLanes<float>) {
    transform_2d<kKernel, kSize>(
        [](const auto& in, auto& out) PLAIT_INLINE { Transform<kSize>::weights(in, out); },
        [&](int y, int x) PLAIT_INLINE { return load(taps.at(y * kKernel + x, i)); },
        [&](int y, int x, V value) PLAIT_INLINE { store(value, points.at(y * kSize + x, i)); });
  }
}

template <int kTile, int kKernel, int kSize = kTile + kKernel - 1>
WinogradKernels table() {
  return {transform_input<kSize>, transform_output<kSize, kTile>, transform_weights<kSize, kKernel>};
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
