// Transforms, resampling and statistics, on every instruction set. Python's tests hold the reference loops to
// NumPy and ONNX.
#include "graph/front_end.hpp"
#include "ops/overlap_add.hpp"
#include "ops/statistics.hpp"
#include "ops/vision/sample.hpp"
#include "support/programs.hpp"

namespace plait {
namespace {

using ops::Interpolation;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr std::array kInterpolations = {Interpolation::nearest, Interpolation::linear, Interpolation::cubic};

/// `build` adds outputs in the type that it is given.
void expect_kernels_agree(const std::function<void(test::Sample& s, DType dtype)>& build) {
  for (const DType dtype : {DType::float32, DType::float64}) {
    test::Sample s;
    build(s, dtype);
    EXPECT_THAT(s.compile().describe(), Not(HasSubstr("reference")));
    test::expect_cpu_agrees(s, dtype == DType::float32 ? 1e-5 : 1e-13);
  }
}

TEST(CpuFft, AgreesForEveryRadixAloneAndInBatches) {
  for (const auto& shape :
       std::vector<Shape>{{19, 2}, {19, 4}, {19, 24}, {19, 35}, {19, 22}, {3, 101}, {1, 1024}, {1, 840}}) {
    SCOPED_TRACE(shape[1]);
    expect_kernels_agree([&](test::Sample& s, DType dtype) {
      const Tensor spectrum = rfft(s.program, s.random_input(shape, dtype));
      s.output(spectrum);
      s.output(irfft(s.program, spectrum, shape[1]));
      s.output(fft(s.program, s.random_input({shape[0], shape[1], 2}, dtype)));
      s.output(ifft(s.program, s.random_input({shape[1], shape[0], 2}, dtype), 0));
    });
  }
}

TEST(CpuResize, AgreesAcrossAndAlongLines) {
  for (const Interpolation interpolation : kInterpolations) {
    expect_kernels_agree([&](test::Sample& s, DType dtype) {
      const ops::Resize::Method method{.interpolation = interpolation,
                                       .coordinates = ops::Resize::Coordinates::half_pixel};
      for (const double width : {11, 74, 150}) {
        const std::vector<ops::Resize::Change> changes = {{2, 5, 9, {9, 5}}, {3, 37, width, {width, 37}}};
        const auto op = std::make_shared<ops::Resize>(method, changes);
        s.output(graph::apply(s.program, op, {s.random_input({1, 2, 5, 37}, dtype)}));
        s.output(graph::apply(s.program, op, {s.random_input({1, 5, 37, 19}, dtype).permute({0, 3, 1, 2})}));
      }
    });
  }
}

TEST(CpuSample, AgreesForFewChannelsAndMany) {
  for (const Interpolation interpolation : kInterpolations) {
    expect_kernels_agree([&](test::Sample& s, DType dtype) {
      const auto op = std::make_shared<ops::Sample>(interpolation, ops::Sample::Outside::zeros,
                                                    ops::Sample::Units::edges);
      for (const std::int64_t channels : {3, 19, 83}) {
        s.output(graph::apply(s.program, op,
                              {s.random_input({2, channels, 6, 7}, dtype), s.random_input({2, 30}, dtype),
                               s.random_input({2, 30}, dtype)}));
      }
    });
  }
}

TEST(CpuOverlapAdd, AgreesForFewChannelsAndMany) {
  expect_kernels_agree([](test::Sample& s, DType dtype) {
    for (const std::int64_t stride : {1, 2}) {
      const auto op = std::make_shared<ops::OverlapAdd>(ops::Window{{.kernel = 5, .stride = stride}},
                                                        Shape{36 * stride + 5});
      s.output(graph::apply(s.program, op, {s.random_input({1, 2, 5, 37}, dtype)}));
      s.output(graph::apply(s.program, op, {s.random_input({1, 37, 5, 19}, dtype).permute({0, 3, 2, 1})}));
    }
  });
}

TEST(CpuStatistics, AgreeAlongRowsAndColumns) {
  expect_kernels_agree([](test::Sample& s, DType dtype) {
    const Tensor x = s.random_input({2, 19, 83}, dtype);
    s.output(graph::apply(s.program, std::make_shared<ops::Moments>(), {x}));
    s.output(graph::apply(s.program, std::make_shared<ops::Moments>(), {x.permute({0, 2, 1})}));
    for (const int axis : {1, 2}) {
      s.output(graph::apply(s.program, std::make_shared<ops::LogSoftmax>(axis), {x}));
      s.output(cumsum(s.program, x, axis));
      s.output(reduce(s.program, Reduction::product, x.slice(axis, 0, 18), {axis}));
    }
  });
}

}  // namespace
}  // namespace plait
