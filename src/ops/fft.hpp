// The discrete Fourier transform.
#pragma once

#include <complex>

#include "ops/reference.hpp"

namespace plait::ops {

/// A transform along `axis`, with NumPy's signs and scales. Complex tensors have a last axis of 2.
///
/// The length has no prime factor above kLargestRadix, and that of a real transform is even.
/// `graph/ops/fft.cpp` brings every other length to this form.
class Fft final : public ir::Op {
 public:
  enum class Kind : std::uint8_t { fft, ifft, rfft, irfft };

  /// A pass costs time in proportion to its radix. Past this one, Bluestein's method is quicker.
  static constexpr std::int64_t kLargestRadix = 61;

  Fft(Kind kind, int axis, std::int64_t length) : kind_(kind), axis_(axis), length_(length) {}

  Kind kind() const { return kind_; }
  std::int64_t length() const { return length_; }
  bool is_real() const { return kind_ == Kind::rfft || kind_ == Kind::irfft; }
  bool is_inverse() const { return kind_ == Kind::ifft || kind_ == Kind::irfft; }

  /// The operand as complex lines, [others..., length, 2]. Neighbouring reals pair up as complex numbers.
  ir::Layout operand_lines(const ir::Layout& layout) const { return lines(layout, kind_ == Kind::rfft); }
  ir::Layout result_lines(const ir::Layout& layout) const { return lines(layout, kind_ == Kind::irfft); }

  /// A real transform is a complex one of half the length m, and a step that untangles terms k and m - k.
  /// With a = z[k] and b = conj(z[m - k]), they are e + o and conj(e - o), where e = (a + b) / 2 and
  /// o = (a - b) * untangling_factor(k). An inverse takes that step first.
  std::complex<double> untangling_factor(std::int64_t k) const;

  /// The work of `evaluate`, which has no memory for more than one level of the fast method.
  double reference_flops(Types operands) const;

  std::string name() const override;
  Fields fields() const override { return {{"axis", axis_}, {"length", length_}}; }
  std::vector<Type> infer(Types operands) const override;
  double flops(Types operands) const override;
  bool can_fail() const override { return false; }
  Reach reach(Types /*operands*/, std::size_t /*operand*/, int axis) const override {
    return axis == axis_ ? Reach() : Reach::aligned(axis);
  }
  void evaluate(Views operands, Views results) const override;

 private:
  ir::Layout lines(const ir::Layout& layout, bool holds_reals) const;

  Kind kind_;
  int axis_;
  std::int64_t length_;
};

/// exp(-2 pi i k / n), which is exact on the axes.
std::complex<double> root_of_unity(std::int64_t k, std::int64_t n);

/// Whether no prime factor of `length` is above `largest`.
bool is_smooth(std::int64_t length, std::int64_t largest = Fft::kLargestRadix);

/// The radices of the passes for a smooth length: odd primes, and then 8s, 4s or a 2. In that order the
/// middle term of a real signal meets no twiddle factor, and so stays real.
Shape fft_radices(std::int64_t length);

}  // namespace plait::ops
