// Fourier transforms of any length, from the op, which takes only lengths with small factors.
#include "ops/fft.hpp"

#include "base/fail.hpp"
#include "base/shape.hpp"
#include "graph/budget.hpp"
#include "graph/front_end.hpp"
#include "graph/views.hpp"

namespace plait {
namespace {

using Complex = std::complex<double>;
using FftKind = ops::Fft::Kind;

Tensor part_of_complex(const Tensor& z, int part) { return graph::move_axis(z, -1, 0)[part]; }

/// The parts lie in two planes, along which element-wise work is contiguous.
Tensor to_complex(const Tensor& real, const Tensor& imaginary) {
  const Shape plane = splice(real.shape(), 0, 0, {1});
  return graph::move_axis(concat({real.reshape(plane), imaginary.reshape(plane)}, 0), 0, -1);
}

/// Multiplies each line of `z` along `axis` by `factors`, term by term.
Tensor times_factors(Program& program, const Tensor& z, int axis, const std::vector<Complex>& factors) {
  const auto constant = [&](int part) {
    std::vector<double> values(factors.size());
    std::ranges::transform(factors, values.begin(),
                           [&](Complex f) { return part == 0 ? f.real() : f.imag(); });
    const Array array = to_array(z.dtype(), {std::ssize(values)}, values);
    return graph::on_axis(graph::constant_beside(z, array), axis, z.rank() - 1);
  };
  const Tensor a = part_of_complex(z, 0);
  const Tensor b = part_of_complex(z, 1);
  const Tensor c = constant(0);
  const Tensor d = constant(1);
  return to_complex(sub(program, mul(program, a, c), mul(program, b, d)),
                    add(program, mul(program, a, d), mul(program, b, c)));
}

/// The forward transform of a constant, in float64 by Stockham's method. Its length is smooth.
std::vector<Complex> spectrum_of(std::vector<Complex> values) {
  const std::int64_t length = std::ssize(values);
  std::vector<Complex> roots(length);
  for (std::int64_t k = 0; k < length; ++k) roots[k] = ops::root_of_unity(k, length);
  std::vector<Complex> next(length);
  std::int64_t span = 1;
  for (const std::int64_t radix : ops::fft_radices(length)) {
    const std::int64_t stride = length / radix;
    for (std::int64_t i = 0; i < length; ++i) {
      const std::int64_t first = i / (span * radix) * span + i % span;
      const std::int64_t step = i % (span * radix) * (stride / span);
      next[i] = 0;
      for (std::int64_t q = 0; q < radix; ++q)
        next[i] += values[first + q * stride] * roots[q * step % length];
    }
    values.swap(next);
    span *= radix;
  }
  return values;
}

Tensor apply_fft(Program& program, FftKind kind, const Tensor& x, int axis, std::int64_t length) {
  return graph::apply(program, std::make_shared<ops::Fft>(kind, axis, length), {x});
}

/// Bluestein's method: jk = (j^2 + k^2 - (k - j)^2) / 2 makes the transform a convolution with a chirp,
/// which may be padded to any length.
Tensor chirp_transform(Program& program, FftKind kind, const Tensor& z, int axis) {
  const std::int64_t length = z.dim(axis);
  std::int64_t padded = 2 * length - 1;
  graph::check_table(padded);
  while (!ops::is_smooth(padded, 5)) ++padded;

  std::vector<Complex> chirp(length);
  std::vector<Complex> filter(padded);
  const double scale = kind == FftKind::ifft ? 1 / static_cast<double>(length) : 1;
  for (std::int64_t j = 0, square = 0; j < length; square = (square + 2 * j + 1) % (2 * length), ++j) {
    const Complex root = ops::root_of_unity(square, 2 * length);
    chirp[j] = kind == FftKind::ifft ? std::conj(root) : root;
    filter[j] = filter[(padded - j) % padded] = std::conj(chirp[j]) * scale;
  }
  const Tensor planes = graph::move_axis(times_factors(program, z, axis, chirp), -1, 0);
  Tensor y = graph::move_axis(graph::pad_axis(planes, axis + 1, 0, padded - length), 0, -1);
  y = apply_fft(program, FftKind::fft, y, axis, padded);
  y = times_factors(program, y, axis, spectrum_of(std::move(filter)));
  y = apply_fft(program, FftKind::ifft, y, axis, padded);
  return times_factors(program, y.slice(axis, 0, length), axis, chirp);
}

Tensor any_length(Program& program, FftKind kind, const Tensor& x, int axis, std::int64_t length) {
  const bool is_complex = kind == FftKind::fft || kind == FftKind::ifft;
  if (ops::is_smooth(length) && (is_complex || length % 2 == 0))
    return apply_fft(program, kind, x, axis, length);
  if (is_complex) return chirp_transform(program, kind, x, axis);

  const Tensor zero = graph::to_tensor(0, x);
  const std::int64_t terms = length / 2 + 1;
  if (kind == FftKind::rfft) {
    const Tensor z = to_complex(x, zero.broadcast_to(x.shape()));
    return any_length(program, FftKind::fft, z, axis, length).slice(axis, 0, terms);
  }
  // The terms that are left out mirror the inner ones. The others have no imaginary part.
  const Tensor real = part_of_complex(x, 0);
  const std::int64_t mirrored = length - terms;
  const Tensor inner = part_of_complex(x, 1).slice(axis, 1, 1 + mirrored);
  const Tensor z = to_complex(
      concat({real, real.slice(axis, 1, 1 + mirrored).flip(axis)}, axis),
      concat({graph::pad_axis(inner, axis, 1, terms - 1 - mirrored), neg(program, inner).flip(axis)}, axis));
  return part_of_complex(any_length(program, FftKind::ifft, z, axis, length), 0);
}

Tensor checked_transform(Program& program, FftKind kind, const Tensor& x, int axis, std::int64_t length = 0) {
  const std::string name = ops::Fft(kind, 0, 1).name();
  if (!is_float(x.dtype())) fail("{} needs a floating-point operand, not {}", name, x.dtype());
  if (kind != FftKind::rfft && (x.rank() < 2 || x.dim(-1) != 2))
    fail("{} needs a complex tensor, whose last axis is its 2 parts, not {}", name, x.shape());
  axis = normalize_axis(axis, kind == FftKind::rfft ? x.rank() : x.rank() - 1);
  if (kind != FftKind::irfft) length = x.dim(axis);
  if (length < 1) fail("the length of a transform must be at least 1, not {}", length);
  if (kind == FftKind::irfft && x.dim(axis) != length / 2 + 1)
    fail("irfft of length {} needs {} terms along axis {}, not {}", length, length / 2 + 1, axis,
         x.dim(axis));
  const Tensor wide = x.dtype() == DType::float16 ? graph::as_type(program, x, DType::float32) : x;
  return graph::as_type(program, any_length(program, kind, wide, axis, length), x.dtype());
}

}  // namespace

Tensor fft(Program& program, const Tensor& x, int axis) {
  return checked_transform(program, FftKind::fft, x, axis);
}

Tensor ifft(Program& program, const Tensor& x, int axis) {
  return checked_transform(program, FftKind::ifft, x, axis);
}

Tensor rfft(Program& program, const Tensor& x, int axis) {
  return checked_transform(program, FftKind::rfft, x, axis);
}

Tensor irfft(Program& program, const Tensor& x, std::int64_t length, int axis) {
  return checked_transform(program, FftKind::irfft, x, axis, length);
}

}  // namespace plait
