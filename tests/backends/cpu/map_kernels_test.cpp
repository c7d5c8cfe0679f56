// The element-wise kernels, called directly, on every instruction set.
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>

#include "base/fail.hpp"
#include "kernels/kernels.hpp"
#include "support/guard_pages.hpp"
#include "support/programs.hpp"

namespace plait {
namespace {

using ops::Function;
using Exact = long double;

constexpr int kDraws = 2000;

/// The result of `kernel`, for arguments that have one size.
Array run_kernel(cpu::MapKernel kernel, DType dtype, const std::vector<Array>& arguments) {
  std::vector<cpu::Rows<const std::byte>> rows;
  rows.reserve(arguments.size());
  for (const Array& argument : arguments) rows.push_back({static_cast<const std::byte*>(argument.data())});
  const Array result = test::guarded(dtype, {arguments[0].size()}, true);
  kernel({static_cast<std::byte*>(result.mutable_data())}, rows.data(), 1, result.size());
  return result;
}

Array run_definition(Function function, DType dtype, const std::vector<Array>& arguments) {
  std::vector<const void*> starts;
  starts.reserve(arguments.size());
  for (const Array& argument : arguments) starts.push_back(argument.data());
  const Array result = Array::uninitialized(dtype, {arguments[0].size()});
  ops::element_loop(function, arguments.back().dtype(), dtype)(result.mutable_data(), starts.data(),
                                                               result.size());
  return result;
}

/// Elements `first` to `first + count`, ending at a forbidden page.
Array part_of(const Array& array, std::int64_t first, std::int64_t count) {
  const Array part = test::guarded(array.dtype(), {count}, true);
  const std::size_t bytes = size_of(array.dtype());
  std::memcpy(part.mutable_data(), static_cast<const std::byte*>(array.data()) + first * bytes,
              count * bytes);
  return part;
}

template <class T>
std::vector<T> special_numbers() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values = {Limits::quiet_NaN()};
  for (const T x : {T{0}, T{0.5}, T{1}, T{2}, T{3}, T{4}, T{7}, T{10}, 1 / Limits::epsilon(),
                    2 / Limits::epsilon(), Limits::denorm_min(), Limits::min(), Limits::max(),
                    Limits::infinity(), std::log(Limits::max()), std::log(Limits::min()),
                    std::log(Limits::denorm_min()), std::acosh(Limits::max()), std::sqrt(Limits::max())}) {
    for (const T near : {x, std::nextafter(x, T{0}), std::nextafter(x, Limits::infinity())})
      values.insert(values.end(), {near, -near});
  }
  return values;
}

/// Numbers of every size, of the sizes at which formulas change, and near the zeros of the logarithm and the
/// sine.
template <class T>
std::vector<T> drawn_numbers(std::mt19937_64& random) {
  using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  std::uniform_real_distribution<double> unit(-1, 1);
  std::vector<T> values;
  for (int i = 0; i < kDraws; ++i) {
    const double scaled = unit(random) * std::exp2(45 * unit(random));
    values.push_back(std::bit_cast<T>(static_cast<Bits>(random())));
    for (const double x : {scaled, 1 + scaled, unit(random), 4 * unit(random), 30 * unit(random),
                           (sizeof(T) == 4 ? 110 : 760) * unit(random)})
      values.push_back(static_cast<T>(x));
    values.push_back(
        static_cast<T>(std::round(std::exp2(22 + 22 * unit(random))) * std::numbers::pi_v<Exact> / 2));
  }
  return values;
}

struct Formula {
  Function function;
  double bound;  ///< In units in the last place, as docs/programs.md gives it.
  Exact (*exact)(Exact x, Exact y);
};

#define PLAIT_FROM_LIBRARY(name, bound)                                \
  Formula {                                                            \
    Function::name, bound, [](Exact x, Exact) { return std::name(x); } \
  }

constexpr std::array kFormulas = {
    PLAIT_FROM_LIBRARY(sqrt, 0.501),
    PLAIT_FROM_LIBRARY(exp, 2),
    PLAIT_FROM_LIBRARY(expm1, 3),
    PLAIT_FROM_LIBRARY(log, 2),
    PLAIT_FROM_LIBRARY(log1p, 2),
    PLAIT_FROM_LIBRARY(sin, 2),
    PLAIT_FROM_LIBRARY(cos, 2),
    PLAIT_FROM_LIBRARY(tan, 4),
    PLAIT_FROM_LIBRARY(asin, 3),
    PLAIT_FROM_LIBRARY(acos, 2),
    PLAIT_FROM_LIBRARY(atan, 2),
    PLAIT_FROM_LIBRARY(sinh, 3),
    PLAIT_FROM_LIBRARY(cosh, 2),
    PLAIT_FROM_LIBRARY(tanh, 3),
    PLAIT_FROM_LIBRARY(asinh, 3),
    PLAIT_FROM_LIBRARY(acosh, 3),
    PLAIT_FROM_LIBRARY(atanh, 3),
    PLAIT_FROM_LIBRARY(erf, 2),
    PLAIT_FROM_LIBRARY(erfc, 4),
    Formula{Function::sigmoid, 3, [](Exact x, Exact) { return 1 / (1 + std::exp(-x)); }},
    Formula{Function::gelu, 4,
            [](Exact x, Exact) { return x * std::erfc(-x / std::numbers::sqrt2_v<Exact>) / 2; }},
    Formula{Function::gelu_tanh, 4,
            [](Exact x, Exact) {
              return x *
                     (1 + std::tanh(std::sqrt(2 / std::numbers::pi_v<Exact>) * (x + 0.044715L * x * x * x))) /
                     2;
            }},
    Formula{Function::silu, 4, [](Exact x, Exact) { return x / (1 + std::exp(-x)); }},
    Formula{Function::hard_swish, 4, [](Exact x, Exact) { return std::clamp(x + 3, 0.0L, 6.0L) / 6 * x; }},
    Formula{Function::rem, 0, [](Exact x, Exact y) { return std::fmod(x, y); }},
    Formula{Function::pow, 2, [](Exact x, Exact y) { return std::pow(x, y); }},
    Formula{Function::atan2, 2, [](Exact x, Exact y) { return std::atan2(x, y); }}};

/// How far `actual` is from `exact`, in units in the last place of `scale`. A wrong sign or NaN is infinitely
/// far.
template <class T>
double units_off(T actual, Exact exact, Exact scale) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(exact) || std::isnan(actual)) return std::isnan(exact) == std::isnan(actual) ? 0 : INFINITY;
  if (std::signbit(actual) != std::signbit(exact)) return INFINITY;
  // Infinity counts as the number that follows the largest.
  static const Exact beyond = std::ldexp(1.0L, Limits::max_exponent);
  const int exponent = std::clamp(std::ilogb(scale), Limits::min_exponent - 1, Limits::max_exponent - 1);
  const Exact gap = std::min<Exact>(std::abs(actual), beyond) - std::min(std::abs(exact), beyond);
  return static_cast<double>(std::ldexp(std::abs(gap), Limits::digits - 1 - exponent));
}

template <class T>
std::vector<Array> arguments_for(Function function) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): failures should repeat
  std::vector<T> x = drawn_numbers<T>(random);
  std::vector<T> y = drawn_numbers<T>(random);
  std::ranges::shuffle(y, random);
  // Few of those pairs have a power that is finite and not zero.
  std::uniform_real_distribution<double> logarithm(-1.05, 1.05);
  for (std::size_t i = 0; function == Function::pow && i < x.size(); i += 3) {
    y[i] = static_cast<T>(logarithm(random) * std::log(std::numeric_limits<T>::max()) /
                          std::log(std::abs(x[i])));
    if (x[i] < 0) y[i] = std::round(y[i]);
  }
  const std::vector<T> special = special_numbers<T>();
  for (const T second : ops::arity(function) == 2 ? special : std::vector<T>{0}) {
    x.insert(x.end(), special.begin(), special.end());
    y.resize(x.size(), second);
  }
  std::vector<Array> arguments = {Array::from({std::ssize(x)}, x), Array::from({std::ssize(y)}, y)};
  arguments.resize(ops::arity(function));
  return arguments;
}

template <class T>
void expect_within_bounds() {
  for (const Formula& formula : kFormulas) {
    const std::vector<Array> arguments = arguments_for<T>(formula.function);
    const std::span<const T> x = arguments.front().values<T>();
    const std::span<const T> y = arguments.back().values<T>();
    std::vector<Exact> exact(x.size());
    for (std::size_t i = 0; i < x.size(); ++i) exact[i] = formula.exact(x[i], y[i]);
    const bool is_gated = formula.function >= Function::gelu && formula.function <= Function::silu;
    test::for_each_instruction_set([&] {
      const cpu::MapKernel kernel = cpu::map_kernel(formula.function, dtype_of<T>());
      if (kernel == nullptr) return;
      const Array result = run_kernel(kernel, dtype_of<T>(), arguments);
      const std::span<const T> actual = result.values<T>();
      std::pair<double, std::size_t> worst;
      for (std::size_t i = 0; i < x.size(); ++i)
        worst = std::max(worst, {units_off(actual[i], exact[i], is_gated ? x[i] : exact[i]), i});
      const auto [error, i] = worst;
      EXPECT_LE(error, formula.bound) << fmt::format("{}({}, {}) is {}, not {}", to_string(formula.function),
                                                     x[i], y[i], actual[i], exact[i]);
    });
  }
}

TEST(MapKernels, Float32IsWithinTheStatedBounds) { expect_within_bounds<float>(); }
TEST(MapKernels, Float64IsWithinTheStatedBounds) { expect_within_bounds<double>(); }

TEST(MapKernels, PowersThatTheTypeCanHoldAreExact) {
  for (const DType dtype : {DType::float32, DType::float64}) {
    std::vector<double> bases;
    std::vector<double> exponents;
    std::vector<double> powers;
    for (int base = -300; base <= 300; ++base) {
      double power = 1;
      for (int exponent = 0; exponent < 60; ++exponent) {
        if (std::abs(power) >= (dtype == DType::float32 ? 0x1p24 : 0x1p53)) break;
        bases.insert(bases.end(), {1.0 * base, 1.0 * base * base});
        exponents.insert(exponents.end(), {1.0 * exponent, exponent / 2.0});
        powers.insert(powers.end(), {power, std::abs(power)});
        power *= base;
      }
    }
    const Shape shape = {std::ssize(powers)};
    test::Sample s;
    s.output(
        pow(s.program, s.input(to_array(dtype, shape, bases)), s.input(to_array(dtype, shape, exponents))));
    test::for_each_instruction_set([&] { EXPECT_EQ(to_vector<double>(s.run()[0]), powers); });
  }
}

/// The bits of a NaN may depend on the order of an instruction's operands.
Array with_one_nan(const Array& array) {
  if (!is_float(array.dtype())) return array;
  std::vector<double> values = to_vector<double>(array);
  for (double& value : values) value = std::isnan(value) ? NAN : value;
  return to_array(array.dtype(), array.shape(), values);
}

TEST(MapKernels, AResultDependsOnNeitherItsPlaceNorItsNeighbours) {
  for (const Formula& formula : kFormulas) {
    for (const std::vector<Array>& all :
         {arguments_for<float>(formula.function), arguments_for<double>(formula.function)}) {
      const DType dtype = all[0].dtype();
      std::vector<Array> arguments = all;
      // The last of the drawn numbers, and the special ones that follow.
      for (Array& argument : arguments) argument = part_of(argument, 8 * kDraws - 200, 310);
      test::for_each_instruction_set([&] {
        const cpu::MapKernel kernel = cpu::map_kernel(formula.function, dtype);
        if (kernel == nullptr) return;
        const Array together = with_one_nan(run_kernel(kernel, dtype, arguments));
        // Each element is a row of its own, and is overwritten by its result.
        const Array alone = part_of(arguments[0], 0, together.size());
        const cpu::Rows<const std::byte> rows[] = {
            {static_cast<const std::byte*>(alone.data()), 1},
            {static_cast<const std::byte*>(arguments.back().data()), 1}};
        kernel({static_cast<std::byte*>(alone.mutable_data()), 1}, rows, alone.size(), 1);
        EXPECT_TRUE(test::has_same_bits(with_one_nan(alone), together)) << to_string(formula.function);
      });
    }
  }
}

constexpr std::array kAllTypes = {DType::boolean, DType::int8,    DType::int16,   DType::int32,
                                  DType::int64,   DType::uint8,   DType::uint16,  DType::uint32,
                                  DType::uint64,  DType::float16, DType::float32, DType::float64};

/// Numbers round powers of two below `2^bits`, with both signs. They wrap round to fit an integer type.
Array edge_cases(DType dtype, int bits, std::mt19937_64& random) {
  constexpr std::int64_t kCount = 1003;
  std::vector<std::uint64_t> whole(kCount);
  for (std::uint64_t& x : whole)
    x = ((std::uint64_t{1} << random() % bits) + random() % 5 - 2) * (random() % 2 == 0 ? 1 : -1);
  if (dtype == DType::boolean) {
    for (std::uint64_t& x : whole) x *= random() % 2;
  }
  if (!is_float(dtype)) return part_of(to_array(dtype, {kCount}, whole), 0, kCount);
  std::vector<double> reals = special_numbers<double>();
  for (const std::uint64_t x : whole)
    reals.push_back(static_cast<double>(static_cast<std::int64_t>(x)) /
                    static_cast<double>(1 << random() % 3));
  std::ranges::shuffle(reals, random);
  return part_of(to_array(dtype, {kCount}, reals), 0, kCount);
}

TEST(MapKernels, EveryCastMatchesItsDefinition) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): failures should repeat
  for (const DType from : kAllTypes) {
    const Array x = edge_cases(from, 64, random);
    for (const DType into : kAllTypes) {
      const Array expected = with_one_nan(run_definition(Function::cast, into, {x}));
      test::for_each_instruction_set([&] {
        const cpu::MapKernel kernel = cpu::cast_kernel(from, into);
        if (kernel == nullptr) return;
        EXPECT_TRUE(test::has_same_bits(with_one_nan(run_kernel(kernel, into, {x})), expected))
            << fmt::format("{} to {}", from, into);
      });
    }
  }
}

TEST(MapKernels, IntegersComparisonsAndLogicMatchTheirDefinitions) {
  using enum Function;
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): failures should repeat
  for (const DType dtype : kAllTypes) {
    for (const Function function :
         {neg,     abs,     logical_not, add,        sub,         mul,        div,         rem,
          pow,     minimum, maximum,     equal,      less,        less_equal, logical_and, logical_or,
          bit_and, bit_or,  bit_xor,     shift_left, shift_right, position,   where}) {
      const bool compares = function == equal || function == less || function == less_equal;
      if (ops::element_loop(function, dtype, dtype) == nullptr) continue;
      const bool is_exact = function != rem && function != pow;
      if (is_float(dtype) && function != where && (!is_exact || dtype == DType::float16)) continue;
      // Large dividends and exponents take another path than small ones.
      for (const int bits : {7, 31, 52, 64}) {
        std::vector<Array> arguments = {edge_cases(dtype, bits, random), edge_cases(dtype, bits, random)};
        if (!is_float(dtype) &&
            (function == div || function == rem || function == pow || function == position)) {
          std::vector<std::int64_t> second = to_vector<std::int64_t>(arguments[1]);
          std::vector<std::int64_t> first = to_vector<std::int64_t>(arguments[0]);
          for (std::size_t i = 0; i < second.size(); ++i) {
            if (function == pow) second[i] &= bits < 40 ? 7 : 63;
            if (function != pow && second[i] == 0) second[i] = 3;
            if (function != position) continue;
            first[i] /= 4;
            second[i] = std::max(first[i], ~first[i]) + 1 + (second[i] & 1);
          }
          arguments = {to_array(dtype, {std::ssize(first)}, first),
                       to_array(dtype, {std::ssize(second)}, second)};
        }
        if (function == where) arguments.insert(arguments.begin(), edge_cases(DType::boolean, 2, random));
        arguments.resize(ops::arity(function));
        const DType result = compares ? DType::boolean : dtype;
        const Array expected = with_one_nan(run_definition(function, result, arguments));
        test::for_each_instruction_set([&] {
          const cpu::MapKernel kernel = cpu::map_kernel(function, dtype);
          ASSERT_NE(kernel, nullptr) << fmt::format("{} of {}", to_string(function), dtype);
          EXPECT_TRUE(test::has_same_bits(with_one_nan(run_kernel(kernel, result, arguments)), expected))
              << fmt::format("{} of {}", to_string(function), dtype);
        });
      }
    }
  }
}

TEST(MapKernels, RefuseAZeroDivisorAndAnIndexOutOfRange) {
  std::vector<std::int64_t> values(100, 5);
  const Array fives = Array::from({100}, values);
  values[37] = 0;
  const Array with_zero = Array::from({100}, values);
  test::for_each_instruction_set([&] {
    for (const Function function : {Function::div, Function::rem})
      EXPECT_THROW(run_kernel(cpu::map_kernel(function, DType::int64), DType::int64, {fives, with_zero}),
                   InputError);
    EXPECT_THROW(
        run_kernel(cpu::map_kernel(Function::position, DType::int64), DType::int64, {with_zero, fives}),
        InputError);
  });
}

}  // namespace
}  // namespace plait
