// Products by Winograd's inner-product identity. Gemm is driven directly, since only some processors choose
// it.
#include <cfloat>
#include <functional>

#include "backends/cpu/matmul.hpp"
#include "base/float_mode.hpp"
#include "support/programs.hpp"

namespace plait {
namespace {

/// Gives a matrix's element at (row, column) from a random one.
using Elements = std::function<float(std::int64_t row, std::int64_t column, float value)>;

float as_drawn(std::int64_t /*row*/, std::int64_t /*column*/, float value) { return value; }

struct PairedCase {
  PairedCase(std::int64_t m, std::int64_t n, std::int64_t k, const Elements& left, const Elements& right)
      : rows(m), columns(n), depth(k), a(matrix(m, k, left)), b(matrix(k, n, right)) {}

  static std::vector<float> matrix(std::int64_t height, std::int64_t width, const Elements& element) {
    std::vector<float> values = to_vector<float>(test::Sample(height).random({height, width}));
    for (std::int64_t i = 0; i < height * width; ++i) values[i] = element(i / width, i % width, values[i]);
    return values;
  }

  Array multiply(cpu::Packing packing, int threads = 1) const {
    const cpu::Gemm<float> gemm(threads, 1, rows, columns, depth, packing);
    std::vector<float> packed(gemm.packed_size());
    cpu::pack_rows<float>(gemm.kernels(), nullptr, {reinterpret_cast<const std::byte*>(b.data()), columns, 1},
                          {packed.data(), gemm.panel_size()}, depth, columns);
    gemm.balance(packed.data(), {0, {0, depth}, {0, columns}});
    std::vector<float> c(rows * columns);
    std::vector<std::byte> scratch(gemm.pairing_bytes());
    for (std::int64_t index = 0; index < gemm.tasks(); ++index) {
      const cpu::Block task = gemm.task(index);
      const auto rows_of = [&](cpu::Range slab) {
        return cpu::Rows<const float>{a.data(), depth}.from(task.rows.begin, slab.begin);
      };
      gemm.run(task, rows_of, packed.data(),
               cpu::Rows<float>{c.data(), columns}.from(task.rows.begin, task.columns.begin), {},
               scratch.data());
    }
    return Array::from({rows, columns}, c);
  }

  /// The product in float64, of the elements or of their magnitudes.
  Array exact(bool of_magnitudes) const {
    std::vector<float> c(rows * columns);
    for (std::int64_t i = 0; i < rows * columns; ++i) {
      double sum = 0;
      for (std::int64_t k = 0; k < depth; ++k) {
        const double term = double{a[i / columns * depth + k]} * b[k * columns + i % columns];
        sum += of_magnitudes ? std::abs(term) : term;
      }
      c[i] = static_cast<float>(of_magnitudes ? std::min<double>(sum, FLT_MAX) : sum);
    }
    return Array::from({rows, columns}, c);
  }

  /// Checks that each result's error is small beside its own terms.
  void expect_accurate() const {
    const Array expected = exact(false);
    const Array terms = exact(true);
    test::for_each_instruction_set([&] {
      const Array actual = multiply(cpu::Packing::paired);
      EXPECT_TRUE(test::is_close(actual, expected, 16 * FLT_EPSILON, terms));
      EXPECT_TRUE(test::has_same_bits(multiply(cpu::Packing::paired, 5), actual));
    });
  }

  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
  std::vector<float> a;
  std::vector<float> b;
};

TEST(PairedProduct, AgreesAtEverySizeOfTile) {
  test::Sample s;
  for (int turn = 0; turn < 40 && !HasFailure(); ++turn) {
    const std::int64_t depth = 4 * s.pick(16, turn < 6 ? 300 : 40);
    // Few even rows make the low tiles.
    const Elements left = [even = s.pick(1, 40)](auto row, auto k, float x) {
      return row < even || k == 5 ? x : 0;
    };
    PairedCase(turn % 8 == 0 ? turn / 8 + 1 : s.pick(10, 60), s.pick(2, 330), depth, left, as_drawn)
        .expect_accurate();
  }
}

TEST(PairedProduct, PairsRowsAndColumnsInAnyUnits) {
  if (!cpu::paired_kernels()) GTEST_SKIP() << "this instruction set has no paired kernels";
  const auto unit = [](std::int64_t i) { return std::pow(10.0F, static_cast<float>(i % 9 - 7)); };
  const PairedCase product(
      30, 100, 128, [&](auto row, auto, float x) { return unit(row) * std::max(x, 0.0F); },
      [&](auto, auto column, float x) { return unit(column) * x; });
  product.expect_accurate();
  const std::vector<float> paired = to_vector<float>(product.multiply(cpu::Packing::paired));
  const std::vector<float> classical = to_vector<float>(product.multiply(cpu::Packing::ahead));
  for (std::int64_t row = 0; row < product.rows; ++row) {
    const auto of_row = [&](const std::vector<float>& c) { return std::span(c).subspan(row * 100, 100); };
    EXPECT_FALSE(std::ranges::equal(of_row(paired), of_row(classical))) << row;
  }
}

TEST(PairedProduct, GivesWayWhereOneValueWouldSpoilAnothersResult) {
  // Of the place along the depth, and of the row of a or the column of b.
  const std::vector<Elements> patterns = {
      as_drawn,
      [](auto, auto, float x) { return 1 + x / 8; },
      [](auto k, auto, float x) { return k == 8 ? 1e6F * x : x; },
      [](auto k, auto, float x) { return k == 8 ? 0 : x; },
      [](auto k, auto, float x) { return k == 8 ? 1000 : x + std::copysign(1.0F, x); },
      [](auto k, auto, float x) { return (k % 16 == 0 ? 1e3F : 1) * (x + std::copysign(1.0F, x)); },
      [](auto k, auto, float x) { return k % 16 == 0 ? 1e-3F * x : x; },
      [](auto k, auto, float x) { return k < 64 ? 1e5F * x : x; },
      [](auto k, auto, float x) { return k < 64 ? 1e-5F * x : x; },
      [](auto k, auto, float x) { return k % 4 < 2 ? 0 : x; },
      [](auto k, auto line, float) { return k == line ? 1.0F : 0; },
      [](auto, auto line, float x) { return line % 3 == 0 ? 0 : x; },
      [](auto, auto line, float x) { return line == 3 ? 1e-25F * x : x; },
      [](auto, auto line, float x) { return line == 4 ? 1e15F * x : x; },
      [](auto k, auto line, float x) { return line % 2 == 0 && k == 9 ? -9999 : x; },
      [](auto k, auto line, float x) { return line == 5 && k == 9 ? NAN : x; },
      [](auto k, auto line, float x) { return line == 6 && k == 9 ? INFINITY : x; }};
  for (std::size_t i = 0; i < patterns.size(); ++i) {
    for (std::size_t j = 0; j < patterns.size(); ++j) {
      SCOPED_TRACE(::testing::Message() << i << " " << j);
      const Elements left = [&](auto row, auto k, float x) { return patterns[i](k, row, x); };
      PairedCase(20, 70, 128, left, patterns[j]).expect_accurate();
    }
  }
}

TEST(PairedProduct, OverflowsOnlyWhereTheResultDoes) {
  PairedCase(
      20, 70, 128, [](auto, auto, float x) { return 3e38F * x; },
      [](auto, auto, float x) { return 1e-9F * x; })
      .expect_accurate();
}

TEST(PairedProduct, UnderflowsOnlyWhereTheResultDoes) {
  const Elements faint = [](auto, auto, float x) { return 1e-35F * (2 + x); };
  const Elements positive = [](auto, auto, float x) { return 2 + x; };
  const FloatMode mode(/*flush_denormals=*/true);
  for (const std::int64_t rows : {1, 8, 20}) PairedCase(rows, 70, 128, faint, positive).expect_accurate();
}

TEST(PairedProduct, ServesMatMulsAndConvolutionsUnderFastMath) {
  test::Sample s;
  const Tensor x = relu(s.program, s.random_input({300, 600}));
  for (const Tensor& b : {s.random_constant({600, 330}), s.random_input({330, 600}).transpose()}) {
    const Tensor c = add(s.program, matmul(s.program, x, b), s.random_input({330}));
    s.output(clamp(s.program, add(s.program, c, s.random_input({300, 330})), -3, 5));
  }
  for (const std::int64_t side : {1, 2})
    s.output(conv(s.program, s.random_input({1, 68, 9, 9}), s.random_constant({100, 68, side, side})));
  expect_cpu_agrees(s, 64 * FLT_EPSILON, {.math = Math::fast});
  EXPECT_EQ(s.compile({.math = Math::fast}).describe().find("paired") != std::string::npos,
            cpu::is_worth_pairing(330, 600));
  EXPECT_EQ(s.compile({.math = Math::strict}).describe().find("paired"), std::string::npos);
}

}  // namespace
}  // namespace plait
