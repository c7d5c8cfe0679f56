#include <bit>

#include "base/shape.hpp"
#include "graph/front_end.hpp"
#include "kernels/decode.hpp"
#include "ops/encoding.hpp"
#include "support/programs.hpp"

namespace plait {
namespace {

using ops::Encoding;
using test::Sample;
using test::with_and_without_dot_products;
using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::Not;

Array any_bytes(Sample& s, const Shape& shape, DType dtype, std::int64_t count = 256) {
  const std::int64_t lowest = dtype == DType::int8 ? -count / 2 : 0;
  std::vector<std::int64_t> values(element_count(shape));
  for (std::int64_t& value : values) value = lowest + s.pick(0, count - 1);
  return to_array(dtype, shape, values);
}

DType any_byte_type(Sample& s) { return s.one_in(2) ? DType::int8 : DType::uint8; }
Tensor number(Sample& s, DType dtype, double value) {
  return s.graph.constant(to_array(dtype, {}, std::vector{value}));
}

/// A product of any sizes and layouts, with the shapes of its factors.
struct Form {
  explicit Form(Sample& s) {
    const auto edge = [&] {
      return std::array<std::int64_t, 10>{1, 2, 3, 4, 7, 8, 16, 20, 33, 70}.at(s.pick(0, 9));
    };
    if (s.one_in(2)) {
      const std::int64_t batch = s.pick(1, 2);
      left = {batch, edge(), edge() * s.pick(1, 3)};
      right = {batch, left[2], features = edge()};
      return;
    }
    const std::int64_t groups = std::array<std::int64_t, 4>{1, 1, 3, edge()}.at(s.pick(0, 3));
    const bool is_depthwise = groups > 3;
    left = {s.pick(1, 2), groups * (is_depthwise ? 1 : edge())};
    right = {features = groups * (is_depthwise ? 1 : edge()), left[1] / groups};
    ops::Window window(s.pick(1, 2));
    const bool is_pointwise = s.one_in(4);
    for (ops::Slide& slide : window) {
      if (!is_pointwise) slide = {s.pick(1, 3), s.pick(1, 2), s.pick(1, 2), s.pick(0, 2), s.pick(0, 2)};
      left.push_back(s.pick(5, 9));
      right.push_back(slide.kernel);
    }
    op = std::make_shared<ops::Conv>(window, groups);
  }

  std::shared_ptr<const ops::Product> op = std::make_shared<ops::MatMul>();
  Shape left;
  Shape right;
  std::int64_t features;
};

Tensor any_sums(Sample& s, const Form& form) {
  const DType own = any_byte_type(s);
  const DType theirs = any_byte_type(s);
  const auto given = [&](const Array& array) {
    return s.one_in(4) ? s.input(array) : s.graph.constant(array);
  };
  Tensor x = s.input(any_bytes(s, form.left, own));
  if (s.one_in(2)) x = add(s.program, x, 1);  // whose layout the passes choose
  const Tensor zeros = s.one_in(2) ? given(any_bytes(s, {form.features}, theirs))
                                   : number(s, theirs, 0).broadcast_to({form.features});
  return graph::apply(s.program, std::make_shared<ops::IntegerProduct>(*form.op),
                      {x, given(any_bytes(s, form.right, theirs)), given(any_bytes(s, {}, own)), zeros,
                       given(s.random({form.features}, DType::int32, 1000))});
}

TEST(CpuIntegerProduct, IsExactInEveryForm) {
  for (int seed = 0; seed < 120 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Sample s(seed);
    s.output(any_sums(s, Form(s)));
    EXPECT_THAT(s.compile().describe(), Not(HasSubstr("reference")));
    with_and_without_dot_products([&] { test::expect_cpu_agrees(s, 0); });
  }
}

TEST(CpuIntegerProduct, DoesNotSaturateAtTheExtremes) {
  constexpr std::int64_t kDepth = 4608;
  const std::array<std::pair<DType, std::int64_t>, 3> extremes = {
      {{DType::uint8, 255}, {DType::int8, -128}, {DType::int8, 127}}};
  for (const auto& [own, x] : extremes) {
    for (const auto& [theirs, w] : extremes) {
      Sample s;
      const auto full = [](DType dtype, const Shape& shape, std::int64_t value) {
        return to_array(dtype, shape, Shape(element_count(shape), value));
      };
      s.output(
          graph::apply(s.program, std::make_shared<ops::IntegerProduct>(ops::MatMul()),
                       {s.input(full(own, {7, kDepth}, x)), s.graph.constant(full(theirs, {kDepth, 70}, w)),
                        number(s, own, 0), number(s, theirs, 0).broadcast_to({70}),
                        number(s, DType::int32, 0).broadcast_to({70})}));
      const std::int64_t expected = kDepth * x * w;
      with_and_without_dot_products([&] {
        test::for_each_instruction_set(
            [&] { EXPECT_THAT(to_vector<std::int64_t>(s.run()[0]), Each(expected)); });
      });
    }
  }
}

// The scales are powers of two, so that nothing is rounded but by `round`, and ties are common.
TEST(CpuIntegerProduct, ScalesAddsAndRequantisesInOneStep) {
  for (int seed = 0; seed < 80 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Sample s(seed);
    Program& p = s.program;
    const Form form(s);
    const Tensor sums = any_sums(s, form);
    Shape by_feature(sums.rank(), 1);
    by_feature[form.op->feature_axis(sums.rank())] = form.features;
    const auto whole = [&](const Shape& shape) {
      return cast(p, s.graph.constant(any_bytes(s, shape, DType::int8)), DType::float32);
    };
    Tensor y =
        mul(p, cast(p, sums, DType::float32),
            s.one_in(2) ? number(s, DType::float32, 0x1p-7)
                        : mul(p, add(p, cast(p, less(p, whole(by_feature), 0), DType::float32), 1), 0x1p-8));
    if (s.one_in(2)) y = add(p, y, whole(by_feature));
    if (s.one_in(3)) y = add(p, y, whole(y.shape()));
    if (s.one_in(2)) y = clamp(p, y, -70, 300);
    const auto quantized = [&](const Tensor& x, double step) {
      return cast(p, add(p, round(p, div(p, x, step)), 9), any_byte_type(s));
    };
    const auto dequantized = [&](const Tensor& x, double step) {
      return mul(p, sub(p, cast(p, x, DType::float32), 9), step);
    };
    const std::int64_t stages = s.pick(0, 2);
    if (stages > 0) y = quantized(y, 4);
    if (stages > 1) {
      y = dequantized(y, 4);
      if (!s.one_in(3))
        y = add(p, y, dequantized(add(p, s.input(any_bytes(s, y.shape(), any_byte_type(s))), 1), 2));
      y = quantized(s.one_in(2) ? relu(p, y) : y, 8);
    }
    s.output(stages == 0 && s.one_in(2) ? abs(p, y) : y);
    EXPECT_THAT(s.ir_after("fuse-epilogues"), HasSubstr(stages > 0 ? "requantization" : "scale"));
    with_and_without_dot_products([&] { test::expect_cpu_agrees(s, 0); });
  }
}

Tensor any_encoded_product(Sample& s, bool may_round) {
  const std::int64_t rows = std::array{1, 1, 1, 2, 7, 40}.at(s.pick(0, 5));
  const std::int64_t depth = std::array{1, 9, 32, 100, 256, 601}.at(s.pick(0, 5));
  const std::int64_t columns = std::array{1, 15, 64, 70}.at(s.pick(0, 3));
  const auto stored = [&](std::int64_t count, const auto& make) {
    return s.one_in(2) ? s.graph.constant(make({count, columns}))
                       : s.graph.constant(make({columns, count})).transpose();
  };
  std::vector operands = {s.random_input({s.pick(1, 2), rows, depth})};
  Encoding encoding{static_cast<Encoding::Kind>(std::max<std::int64_t>(s.pick(-2, 2), 0))};
  if (encoding.kind == Encoding::Kind::integers) {
    encoding.block = std::array<std::int64_t, 5>{8, 32, 48, 256, depth}.at(s.pick(0, 4));
    encoding.bits = std::array{2, 4, 4, 8}.at(s.pick(0, 3));
    encoding.is_packed = encoding.bits < 8 && !s.one_in(3);
    const DType dtype = encoding.is_packed ? DType::uint8 : any_byte_type(s);
    const std::int64_t codes = 1 << encoding.bits;
    const std::int64_t blocks = ceil_div(depth, encoding.block);
    operands.push_back(stored(ceil_div(depth, encoding.per_element()), [&](const Shape& shape) {
      return any_bytes(s, shape, dtype, encoding.is_packed ? 256 : codes);
    }));
    operands.push_back(stored(blocks, [&](const Shape& shape) {
      return s.random(shape, DType::float32, 1.0 / static_cast<double>(codes));
    }));
    const bool are_whole = !s.one_in(4);
    operands.push_back(s.one_in(2) ? number(s, dtype, 1).broadcast_to({blocks, columns})
                                   : stored(blocks, [&](const Shape& shape) {
                                       return are_whole ? any_bytes(s, shape, dtype, codes) : s.random(shape);
                                     }));
  } else {
    operands.push_back(stored(depth, [&](const Shape& shape) {
      if (encoding.kind == Encoding::Kind::float16) return s.random(shape, DType::float16);
      std::vector<std::uint32_t> upper_halves;
      for (const float x : to_vector<float>(s.random(shape)))
        upper_halves.push_back(std::bit_cast<std::uint32_t>(x) >> 16);
      return to_array(DType::uint16, shape, upper_halves);
    }));
  }
  const Tensor y =
      graph::apply(s.program, std::make_shared<ops::EncodedMatMul>(encoding, may_round), operands);
  return s.one_in(2) ? y
                     : abs(s.program, add(s.program, add(s.program, y, s.random_input({columns})),
                                          s.random_input(y.shape())));
}

TEST(CpuEncodedMatMul, AgreesForEveryEncodingAndSize) {
  for (int seed = 0; seed < 150 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Sample s(seed);
    s.output(any_encoded_product(s, false));
    EXPECT_THAT(s.compile().describe(), HasSubstr("encoded matmul"));
    test::expect_cpu_agrees(s, 2e-6, {}, 3);
  }
}

// A byte is off by at most 1/254 of its block's largest number, and by 0.3 of a step on average.
TEST(CpuEncodedMatMul, RoundsItsInputOnlyToEightBits) {
  for (int seed = 0; seed < 100 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Sample s(seed);
    s.output(any_encoded_product(s, true));
    with_and_without_dot_products([&] { test::expect_cpu_agrees(s, 1e-2, {}, 3); });
  }
}

TEST(CpuReducedMatMul, IsCloseAtAnySize) {
  for (int seed = 0; seed < 30 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Sample s(seed);
    const auto [rows, depth, columns] = std::array{s.pick(1, 30), s.pick(32, 600), s.pick(32, 90)};
    const Tensor weights =
        s.one_in(2) ? s.random_constant({depth, columns}) : s.random_constant({columns, depth}).transpose();
    const Tensor y = matmul(s.program, s.random_input({s.pick(1, 2), rows, depth}), weights);
    s.output(relu(s.program,
                  add(s.program, add(s.program, y, s.random_input({columns})), s.random_input(y.shape()))));
    with_and_without_dot_products([&] { test::expect_cpu_agrees(s, 3e-4, {.math = Math::reduced}); });
  }
}

TEST(CpuReducedMatMul, KeepsEachRowToItselfAndDoesNotOverflow) {
  constexpr std::int64_t kDepth = 512;
  const std::vector<float> levels = {1, -3e30F, 1e-25F, 0, NAN};
  std::vector<float> x;
  for (const float level : levels) x.insert(x.end(), kDepth, level);
  Sample s;
  s.output(matmul(s.program, s.input({5, kDepth}, x),
                  s.constant({kDepth, 32}, std::vector<float>(kDepth * 32, 2))));
  with_and_without_dot_products([&] {
    test::for_each_instruction_set([&] {
      const std::vector<float> y = to_vector<float>(s.run({.math = Math::reduced})[0]);
      for (std::size_t i = 0; i < y.size(); ++i) {
        const float expected = 2 * kDepth * levels[i / 32];
        ASSERT_TRUE(std::isnan(expected) ? std::isnan(y[i])
                                         : std::abs(y[i] - expected) <= 5e-4 * std::abs(expected))
            << y[i];
      }
    });
  });
}

TEST(HalvedWeights, AreExactOnlyIfNoBitIsLost) {
  struct Case {
    float value;
    bool is_bfloat16;
    bool is_float16;
  };
  test::for_each_instruction_set([] {
    for (const auto [value, is_bfloat16, is_float16] : {Case{0.0F, true, true},
                                                        {-0x1.02p3F, true, true},
                                                        {0x1.004p-3F, false, true},
                                                        {0x1.002p0F, false, false},
                                                        {-0x1p100F, true, false},
                                                        {0x1p-25F, true, false},
                                                        {0x1.000002p0F, false, false}}) {
      std::vector<float> values(128, 1.5F);
      values[101] = value;
      std::vector<std::byte> codes(2 * values.size());
      const auto encodes = [&](cpu::Format format) {
        return cpu::decode_kernels(format).encode(values.data(), std::ssize(values), codes.data());
      };
      EXPECT_EQ(encodes(cpu::Format::bfloat16), is_bfloat16) << value;
      EXPECT_EQ(encodes(cpu::Format::float16), is_float16) << value;
    }
  });
}

}  // namespace
}  // namespace plait
