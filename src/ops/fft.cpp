#include "ops/fft.hpp"

#include <bit>
#include <numbers>

#include "base/fail.hpp"
#include "base/shape.hpp"

namespace plait::ops {
namespace {

using Complex = std::complex<double>;

/// The reference loop keeps this many partial sums on the stack.
constexpr std::int64_t kMostPartialSums = 1024;

std::int64_t partial_sum_count(std::int64_t length) {
  std::int64_t count = std::min(kMostPartialSums, static_cast<std::int64_t>(std::sqrt(length)));
  while (length % count != 0) --count;
  return count;
}

/// The sum of term(j) * root_of_unity(j * k, n) over j < n.
template <class Term>
Complex fourier_sum(std::int64_t k, std::int64_t n, const Term& term) {
  constexpr std::int64_t kFreshRootEvery = 8;  // each product adds a rounding error
  const Complex step = root_of_unity(k, n);
  Complex sum;
  Complex root;
  for (std::int64_t j = 0, power = 0; j < n; ++j, power += power + k < n ? k : k - n) {
    root = j % kFreshRootEvery == 0 ? root_of_unity(power, n) : root * step;
    sum += term(j) * root;
  }
  return sum;
}

/// Calls `write(k, term k of the forward transform)` for each k, by one step of Cooley and Tukey's method.
template <class Read, class Write>
void transform_line(std::int64_t length, const Read& read, const Write& write) {
  const std::int64_t columns = partial_sum_count(length);
  const std::int64_t rows = length / columns;
  std::array<Complex, kMostPartialSums> sums;
  for (std::int64_t low = 0; low < rows; ++low) {
    for (std::int64_t column = 0; column < columns; ++column) {
      sums[column] = fourier_sum(low, rows, [&](std::int64_t row) { return read(row * columns + column); }) *
                     root_of_unity(low * column, length);
    }
    for (std::int64_t high = 0; high < columns; ++high)
      write(high * rows + low, fourier_sum(high, columns, [&](std::int64_t column) { return sums[column]; }));
  }
}

}  // namespace

Complex root_of_unity(std::int64_t k, std::int64_t n) {
  // The angle is a number of quarter turns, and at most an eighth of a turn more or less.
  const std::int64_t quarters = (8 * (k % n) + n) / (2 * n);
  const double rest =
      std::numbers::pi / 2 * static_cast<double>(4 * (k % n) - quarters * n) / static_cast<double>(n);
  const double cos = std::cos(rest);
  const double sin = std::sin(rest);
  switch (quarters % 4) {
    case 0: return {cos, -sin};
    case 1: return {-sin, -cos};
    case 2: return {-cos, sin};
    default: return {sin, cos};
  }
}

bool is_smooth(std::int64_t length, std::int64_t largest) {
  for (std::int64_t factor = 2; factor <= largest && length > 1; ++factor) {
    while (length % factor == 0) length /= factor;
  }
  return length == 1;
}

Shape fft_radices(std::int64_t length) {
  Shape radices;
  int twos = std::countr_zero(static_cast<std::uint64_t>(length));
  length >>= twos;
  for (std::int64_t factor = 3; length > 1; factor += 2) {
    for (; length % factor == 0; length /= factor) radices.push_back(factor);
  }
  while (twos > 0) {
    const int taken = twos == 4 ? 2 : std::min(twos, 3);  // 4 x 4 is less work than 8 x 2
    radices.push_back(1 << taken);
    twos -= taken;
  }
  return radices;
}

std::string Fft::name() const {
  constexpr std::array kNames = {"fft", "ifft", "rfft", "irfft"};
  return kNames.at(static_cast<std::size_t>(kind_));
}

ir::Layout Fft::lines(const ir::Layout& layout, bool holds_reals) const {
  ir::Layout result = layout;
  if (holds_reals) {
    result = layout.slice(axis_, 0, length_ / 2, 2);
    result.shape.push_back(2);
    result.strides.push_back(layout.strides[axis_]);
  }
  for (Shape* list : {&result.shape, &result.strides})
    std::rotate(list->begin() + axis_, list->begin() + axis_ + 1, list->end() - 1);
  return result;
}

Complex Fft::untangling_factor(std::int64_t k) const {
  const Complex root = root_of_unity(k, length_);
  return {root.imag() / 2, (is_inverse() ? root.real() : -root.real()) / 2};
}

std::vector<Type> Fft::infer(Types operands) const {
  expect_operands(name(), operands, 1);
  expect_wide_float(name(), operands[0]);
  if (!is_smooth(length_) || (is_real() && length_ % 2 != 0))
    fail("the op {} does not take a length of {}", name(), length_);
  Shape shape = operands[0].shape;
  if (kind_ != Kind::rfft) {
    if (shape.empty() || shape.back() != 2) fail("{} needs a last axis of 2, not {}", name(), shape);
    shape.pop_back();
  }
  const std::int64_t terms = length_ / 2 + 1;
  std::int64_t& extent = shape[normalize_axis(axis_, shape.size())];
  if (extent != (kind_ == Kind::irfft ? terms : length_))
    fail("axis {} of {} does not suit {} of length {}", axis_, operands[0].shape, name(), length_);
  extent = kind_ == Kind::rfft ? terms : length_;
  if (kind_ != Kind::irfft) shape.push_back(2);
  return {{operands[0].dtype, shape}};
}

double Fft::flops(Types operands) const {
  return 2.5 * static_cast<double>(element_count(operands[0].shape)) * std::log2(length_);
}

double Fft::reference_flops(Types operands) const {
  const std::int64_t columns = partial_sum_count(length_);
  const std::int64_t terms = columns + length_ / columns;
  return 16 * static_cast<double>(element_count(operands[0].shape)) * static_cast<double>(terms);
}

void Fft::evaluate(Views operands, Views results) const {
  const ir::Layout& from = *operands[0].layout;
  const ir::Layout& into = *results[0].layout;
  Index others{};
  std::ranges::copy(into.shape, others.begin());
  others[axis_] = 1;
  const std::size_t rank = into.shape.size() - (kind_ == Kind::irfft ? 0 : 1);

  visit_wide_float(results[0].dtype, [&]<class T>() {
    for_each_index(std::span(others).first(rank), [&](const Index& index) {
      const auto given = [&, start = from.at(index)](std::int64_t j) {
        const std::int64_t at = start + j * from.strides[axis_];
        const bool is_real_term = kind_ == Kind::rfft || (kind_ == Kind::irfft && 2 * j % length_ == 0);
        return Complex(load<T>(operands[0].data, at),
                       is_real_term ? 0 : load<T>(operands[0].data, at + from.strides.back()));
      };
      // An inverse is the conjugate of the forward transform of the conjugate.
      const auto read = [&](std::int64_t j) {
        if (kind_ == Kind::irfft && 2 * j > length_) return given(length_ - j);
        return is_inverse() ? std::conj(given(j)) : given(j);
      };
      transform_line(length_, read, [&, start = into.at(index)](std::int64_t k, Complex term) {
        if (k >= into.shape[axis_]) return;
        if (is_inverse()) term = std::conj(term) / static_cast<double>(length_);
        const std::int64_t at = start + k * into.strides[axis_];
        store(results[0].data, at, static_cast<T>(term.real()));
        if (kind_ != Kind::irfft)
          store(results[0].data, at + into.strides.back(), static_cast<T>(term.imag()));
      });
    });
  });
}

}  // namespace plait::ops
