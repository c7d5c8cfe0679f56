#include <set>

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
  return s.one_in(2) ? relu(s.program, y) : y;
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

TEST(CpuConv, NarrowGroupsAgreeWhenMerged) {
  for (int seed = 0; seed < 60 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Sample s(seed);
    const auto [groups, channels, features] = std::array{s.pick(2, 24), s.pick(1, 4), s.pick(1, 7)};
    const Tensor x = any_map(s, {1, groups * channels, 6, 7}, DType::float32);
    output_map(s, any_epilogue(s, conv(s.program, x, s.random_constant({groups * features, channels, 3, 3}),
                                       {}, groups)));
    expect_cpu_agrees(s, 2e-6, {.math = Math::fast}, 1);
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
