#include <functional>
#include <set>

#include "ops/reference.hpp"
#include "support/programs.hpp"

namespace plait {
namespace {

using test::Sample;

struct Windowed {
  Shape map;
  Shape kernel;
  Window window;
};

/// A map over one to three axes, with a window that fits it once it is padded.
Windowed any_window(Sample& s, std::int64_t channels) {
  Windowed w{{s.pick(1, 2), channels}, {}, {}};
  const std::int64_t axes = s.one_in(4) ? s.pick(1, 3) : 2;
  for (std::int64_t axis = 0; axis < axes; ++axis) {
    w.kernel.push_back(s.one_in(2) ? 3 : s.pick(1, axes == 3 ? 2 : 7));
    w.window.strides.push_back(s.one_in(2) ? 1 : s.pick(1, 3));
    w.window.dilations.push_back(s.one_in(4) ? 2 : 1);
    w.window.pad_before.push_back(s.pick(0, 2));
    w.window.pad_after.push_back(s.pick(0, 2));
    const std::int64_t least = (w.kernel.back() - 1) * w.window.dilations.back() + 1 -
                               w.window.pad_before.back() - w.window.pad_after.back();
    w.map.push_back(std::max<std::int64_t>(least, 1) + s.pick(0, axes == 3 ? 3 : 10));
  }
  return w;
}

/// An input that is stored channels-first, or channels-last so that kernels read the caller's own memory.
Tensor any_map(Sample& s, Shape shape, DType dtype) {
  if (s.one_in(2)) return s.random_input(shape, dtype);
  Axes order = {0, static_cast<int>(shape.size()) - 1};
  for (int axis = 1; axis < std::ssize(shape) - 1; ++axis) order.push_back(axis);
  std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  return s.random_input(shape, dtype).permute(order);
}

/// Likewise for the output.
void output_map(Sample& s, const Tensor& map) {
  Axes order = {0};
  for (int axis = 2; axis < map.rank(); ++axis) order.push_back(axis);
  order.push_back(1);
  s.output(s.one_in(2) ? map : map.permute(order));
}

Tensor any_epilogue(Sample& s, Tensor y) {
  Shape per_feature(y.rank() - 1, 1);
  per_feature[0] = y.dim(1);
  if (s.one_in(2)) y = mul(s.program, y, s.random_constant(per_feature, y.dtype()));
  if (s.one_in(2)) y = add(s.program, y, s.random_constant(per_feature, y.dtype()));
  if (s.one_in(2)) y = add(s.program, y, any_map(s, y.shape(), y.dtype()));
  if (s.one_in(2)) y = relu(s.program, y);
  if (s.one_in(3))
    y = where(s.program, less(s.program, y, 0), mul(s.program, y, s.random_constant(per_feature, y.dtype())),
              y);
  return s.one_in(4) ? mul(s.program, any_map(s, y.shape(), y.dtype()), y) : y;
}

TEST(CpuConv, AgreesForEveryKindOfWindowAndGrouping) {
  for (int seed = 0; seed < 300 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Sample s(seed);
    const DType dtype = s.one_in(5) ? DType::float64 : DType::float32;
    const bool depthwise = s.one_in(3);
    const std::int64_t groups = depthwise ? s.pick(2, 35) : std::max<std::int64_t>(1, s.pick(-2, 3));
    const std::int64_t channels = depthwise ? 1 : s.pick(1, 20);
    const Windowed w = any_window(s, groups * channels);
    Shape shape = {groups * (depthwise ? 1 : s.pick(1, 35)), channels};
    shape.insert(shape.end(), w.kernel.begin(), w.kernel.end());
    const Tensor weights = s.one_in(4) ? s.random_input(shape, dtype) : s.random_constant(shape, dtype);
    output_map(s, any_epilogue(s, conv(s.program, any_map(s, w.map, dtype), weights, w.window, groups)));
    expect_cpu_agrees(s, dtype == DType::float32 ? 2e-6 : 4e-15, {}, 1);
  }
}

TEST(CpuConv, FewChannelsGoAPlaneAtATime) {
  for (int seed = 0; seed < 120 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Sample s(seed);
    const DType dtype = s.one_in(5) ? DType::float64 : DType::float32;
    const std::int64_t channels = s.pick(1, 4);
    Windowed w = any_window(s, channels);
    w.map.back() += s.one_in(4) ? s.pick(500, 1700) : s.pick(50, 120);
    const Tensor x = any_map(s, w.map, dtype);
    if (seed % 2 == 0) {
      const bool depthwise = s.one_in(2);
      Shape shape = {depthwise ? channels * s.pick(1, 2) : s.pick(1, 4), depthwise ? 1 : channels};
      shape.insert(shape.end(), w.kernel.begin(), w.kernel.end());
      output_map(s, any_epilogue(s, conv(s.program, x, s.random_constant(shape, dtype), w.window,
                                         depthwise ? channels : 1)));
    } else {
      output_map(s, (s.one_in(2) ? max_pool : average_pool)(s.program, x, w.kernel, w.window));
    }
    EXPECT_THAT(s.compile().describe(), ::testing::HasSubstr("planar"));
    expect_cpu_agrees(s, dtype == DType::float32 ? 2e-6 : 4e-15, {}, 1);
  }
}

TEST(CpuConv, NarrowGroupsAgreeWhenMerged) {
  for (int seed = 0; seed < 60 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Sample s(seed);
    const auto [groups, channels, features] = std::array{s.pick(2, 24), s.pick(1, 4), s.pick(1, 7)};
    const Tensor x = any_map(s, {1, groups * channels, 6, 7}, DType::float32);
    output_map(s, any_epilogue(s, conv(s.program, x, s.random_constant({groups * features, channels, 3, 3}),
                                       {}, groups)));
    expect_cpu_agrees(s, 2e-6, {.math = seed % 2 == 0 ? Math::fast : Math::strict}, 1);
  }
}

TEST(CpuConv, PointwiseAgreesAcrossCacheBlocks) {
  for (const std::int64_t channels : {24, 512, 700}) {
    Sample s(channels);
    const Tensor x = s.random_input({2, 15, 11, channels}).permute({0, 3, 1, 2});
    output_map(s, any_epilogue(s, conv(s.program, x, s.random_constant({70, channels, 1, 1}))));
    expect_cpu_agrees(s, 2e-6);
  }
}

TEST(CpuConv, SeparablePairsAgreeAsOneOp) {
  for (int seed = 0; seed < 60 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Sample s(seed);
    const DType dtype = s.one_in(5) ? DType::float64 : DType::float32;
    const std::int64_t channels = seed == 0 ? 530 : s.pick(1, 70);  // the first has two slabs
    const Windowed w = any_window(s, channels);
    Shape shape = {channels, 1};
    shape.insert(shape.end(), w.kernel.begin(), w.kernel.end());
    Tensor y = conv(s.program, any_map(s, w.map, dtype), s.random_constant(shape, dtype), w.window, channels);
    std::fill(shape.begin() + 1, shape.end(), 1);
    if (s.one_in(2)) y = add(s.program, y, s.random_constant({shape.begin(), shape.end() - 1}, dtype));
    if (s.one_in(2)) y = clamp(s.program, y, 0, 1);
    shape[0] = seed == 1 ? 1030 : s.pick(1, 40);  // the second has its features cut into several tasks
    shape[1] = channels;
    output_map(s, any_epilogue(s, conv(s.program, y, s.random_constant(shape, dtype))));
    EXPECT_THAT(s.ir_after("fuse-separable"), ::testing::HasSubstr("separable<"));
    expect_cpu_agrees(s, dtype == DType::float32 ? 2e-6 : 4e-15, {}, 1);
  }
}

TEST(CpuConv, SmallWindowsAgreeOnLongLinesAndKeepNanInItsPlace) {
  for (int seed = 0; seed < 36 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Sample s(seed);
    const std::int64_t channels = s.pick(16, 40);
    const Array values = s.random({1, s.pick(3, 9), s.pick(3, 90), channels});
    for (const float special : {NAN, INFINITY, -INFINITY})
      values.mutable_values<float>()[s.pick(0, values.size() - 1)] = special;
    const Tensor x = s.input(values).permute({0, 3, 1, 2});
    const Shape kernel = {s.pick(1, 3), 3};
    const Window window = {.strides = {s.pick(1, 2), s.pick(1, 2)},
                           .pad_before = {s.pick(0, 3), s.pick(0, 3)},
                           .pad_after = {s.pick(0, 3), s.pick(0, 3)}};
    if (seed % 3 == 0) {
      output_map(s, any_epilogue(s, conv(s.program, x, s.random_constant({channels, 1, kernel[0], 3}), window,
                                         channels)));
    } else {
      output_map(s, (seed % 3 == 1 ? max_pool : average_pool)(s.program, x, kernel, window));
    }
    expect_cpu_agrees(s, 1e-6, {}, 1);
  }
}

TEST(CpuConv, EveryWinogradTileAgrees) {
  std::set<std::pair<std::int64_t, char>> seen;
  for (int seed = 0; seed < 40 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Sample s(seed);
    const std::int64_t kernel = seed % 2 == 0 ? 3 : 5;
    const std::int64_t channels = s.pick(17, 70);
    const std::int64_t side = seed % 4 < 2 ? s.pick(5, 8) : s.pick(10, 36);
    const Window window = {.pad_before = {s.pick(0, 2), s.pick(0, 2)},
                           .pad_after = {s.pick(0, 2), s.pick(0, 2)}};
    const Tensor x = any_map(s, {s.pick(1, 2), channels, side, side + s.pick(0, 3)}, DType::float32);
    const Shape shape = {s.pick(17, 70), channels, kernel, kernel};
    output_map(
        s, any_epilogue(s, conv(s.program, x, s.one_in(4) ? s.random_input(shape) : s.random_constant(shape),
                                window)));
    expect_cpu_agrees(s, 3e-5, {.math = Math::fast});

    const std::string plan = s.compile({.math = Math::fast}).describe();
    if (const std::size_t at = plan.find("winograd "); at != std::string::npos)
      seen.emplace(kernel, plan[at + 9]);
    EXPECT_EQ(s.compile({.math = Math::strict}).describe().find("winograd"), std::string::npos);
  }
  EXPECT_EQ(seen, (decltype(seen){{3, '2'}, {3, '4'}, {3, '6'}, {5, '2'}, {5, '4'}}));
}

/// Sets each element of a tensor of rank 4 to `change(index, element)`.
using Change = std::function<float(const ops::Index& index, float value)>;

Array changed(Array array, const Change& change) {
  float* next = array.mutable_values<float>().data();
  ops::for_each_index(array.shape(), [&](const ops::Index& index) {
    *next = change(index, *next);
    ++next;
  });
  return array;
}

/// Checks that under fast math each output's error is small beside its own terms, on any number of threads.
void expect_outputs_keep_apart(const Array& x, const Array& weights, std::int64_t groups,
                               const std::string& step) {
  Sample s;
  const Tensor map = s.input(x);
  const Tensor filters = s.graph.constant(weights);
  const Window window = {.pad_before = {1, 1}, .pad_after = {1, 1}};
  const Tensor y = conv(s.program, map, filters, window, groups);
  // The residual is added in place, where a tile that was computed twice would add it twice.
  const Tensor residual = mul(s.program, s.random_input(y.shape()), 1e-8);
  s.output(neg(s.program, add(s.program, y, residual)));
  const Tensor terms = conv(s.program, abs(s.program, map), abs(s.program, filters), window, groups);
  s.output(add(s.program, terms, abs(s.program, residual)));

  // Groups are merged under strict math too.
  const std::vector<Array> expected =
      s.run({.device = groups > 1 ? "reference" : "cpu", .math = Math::strict});
  test::for_each_instruction_set([&] {
    const Array alone = s.run({.threads = 1, .math = Math::fast})[0];
    EXPECT_TRUE(test::is_close(alone, expected[0], 1e-4, expected[1]));
    EXPECT_TRUE(test::has_same_bits(s.run({.threads = 5, .math = Math::fast})[0], alone));
  });
  EXPECT_THAT(s.compile({.math = Math::fast}).describe(), ::testing::HasSubstr(step));
}

class Winograd : public ::testing::TestWithParam<std::array<std::int64_t, 3>>, protected Sample {
 protected:
  static constexpr std::int64_t kChannels = 35;

  void check(
      const Change& of_map, const Change& of_weights = [](const ops::Index&, float w) { return w; }) {
    const auto [kernel, side, tile] = GetParam();
    expect_outputs_keep_apart(changed(random({1, kChannels, side, side}), of_map),
                              changed(random({kFeatures, kChannels, kernel, kernel}), of_weights), 1,
                              "winograd " + std::to_string(tile));
  }

  static constexpr std::int64_t kFeatures = 70;
  static bool is_hole(const ops::Index& index) { return index[2] == 1 && index[3] == 2; }
};

INSTANTIATE_TEST_SUITE_P(KernelSideAndTile, Winograd,
                         ::testing::ValuesIn(std::vector<std::array<std::int64_t, 3>>{
                             {3, 6, 2}, {3, 16, 4}, {3, 23, 6}, {5, 8, 2}, {5, 17, 4}}));

TEST_P(Winograd, ANoDataValueStaysInItsWindows) {
  for (const float fill : {-9999.0F, 1e20F, NAN, INFINITY}) {
    SCOPED_TRACE(fill);
    check([=](const ops::Index& i, float x) { return is_hole(i) && i[1] == kChannels - 1 ? fill : x; });
    check([=](const ops::Index& i, float x) { return i[2] + i[3] > 6 ? fill : x; });
  }
}

TEST_P(Winograd, FaintAndEmptyRegionsKeepTheirValues) {
  for (const float factor : {1e-6F, 0.0F})
    check([=](const ops::Index& i, float x) { return i[3] < 5 ? factor * x : x; });
}

TEST_P(Winograd, TheTransformsDoNotOverflow) {
  check([](const ops::Index&, float x) { return 3e38F * x; },
        [](const ops::Index&, float w) { return 1e-4F * w; });
}

TEST_P(Winograd, AChannelInOtherUnitsHidesNothing) {
  const Change map = [](const ops::Index& i, float x) { return i[1] == 0 || is_hole(i) ? 1e6F + x : x; };
  check(map, [](const ops::Index& i, float w) { return i[1] == 0 ? 1e-6F * w : w; });
  check(map, [](const ops::Index& i, float w) { return i[0] % kChannels == i[1] ? w : 0; });
  // Only some features read the large channel. The first and the last feature lie in different panels.
  check(map, [](const ops::Index& i, float w) { return i[1] == 0 && i[0] > 0 ? 0 : w; });
  for (const float factor : {0.0F, 1e-6F})
    check(map,
          [=](const ops::Index& i, float w) { return i[1] == 0 && i[0] == kFeatures - 1 ? factor * w : w; });
}

TEST_P(Winograd, ATapOfZeroHidesAPixel) {
  check([](const ops::Index& i, float x) { return is_hole(i) ? 1e20F : x; },
        [](const ops::Index& i, float w) { return i[2] == 1 && i[3] == 1 ? w : 0; });
}

TEST_P(Winograd, ALargeTapThatMeetsAZeroLeavesNoError) {
  check(
      [](const ops::Index& i, float x) { return is_hole(i) ? 0 : x; },
      [](const ops::Index& i, float w) { return i[0] == kFeatures - 1 && i[2] + i[3] == 0 ? 1e6F * w : w; });
}

TEST_P(Winograd, IsKeptForRectifiedMapsWithABorderOfZeros) {
  const auto [kernel, side, tile] = GetParam();
  const auto rectified = [](const ops::Index& i, float x) { return i[2] == 0 ? 0 : std::max(x, 0.0F); };
  // Training leaves some features and channels dead, and a few filters of zeros.
  const auto trained = [](const ops::Index& i, float w) {
    return i[0] == 3 || i[1] == 4 || i[0] + i[1] < 2 ? 0 : w;
  };
  output(conv(program, input(changed(random({1, kChannels, side, side}), rectified)),
              graph.constant(changed(random({kFeatures, kChannels, kernel, kernel}), trained)),
              {.pad_before = {1, 1}, .pad_after = {1, 1}}));
  // The fallback would give the bits of strict math.
  const std::vector<float> fast = to_vector<float>(run({.math = Math::fast})[0]);
  const std::vector<float> strict = to_vector<float>(run({.math = Math::strict})[0]);
  for (std::int64_t pixel = 0; pixel < std::ssize(fast) / kFeatures; ++pixel) {
    bool differs = false;
    for (std::size_t i = pixel; i < fast.size(); i += fast.size() / kFeatures)
      differs = differs || fast[i] != strict[i];
    EXPECT_TRUE(differs) << pixel;
  }
}

TEST(CpuConv, MergedGroupsKeepNanAndInfinityApart) {
  for (const float fill : {NAN, INFINITY}) {
    Sample s;
    const auto spoil = [=](const ops::Index& i, float x) { return i == ops::Index{1, 5, 39, 3} ? fill : x; };
    expect_outputs_keep_apart(changed(s.random({2, 32, 40, 70}), spoil), s.random({32, 2, 3, 3}), 16,
                              "fallback conv");
  }
}

TEST(CpuPool, AgreesForEveryKindOfWindow) {
  for (int seed = 0; seed < 200 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Sample s(seed);
    const Windowed w = any_window(s, s.pick(1, 35));
    const Tensor x = any_map(s, w.map, s.one_in(5) ? DType::float64 : DType::float32);
    output_map(s, (seed % 2 == 0 ? max_pool : average_pool)(s.program, x, w.kernel, w.window));
    expect_cpu_agrees(s, seed % 2 == 0 ? 0 : 1e-6, {}, 1);
  }
}

}  // namespace
}  // namespace plait
