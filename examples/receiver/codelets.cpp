// A complex number is two floats in a row.
#include <plait/vertex.hpp>

// receiver.py passes those of radio.py.
#ifndef REACH
#define REACH 2
#define UNIT 0.316227766
#endif

using Floats = plait::Vector<float>;

/// From the channel H and what was received, y, to the normal equations: H'H, which is banded, and H'y.
class Correlate : public plait::Vertex {
 public:
  plait::Input<Floats> channel;  ///< The known part of each column of H.
  plait::Input<Floats> received;
  plait::Output<Floats> matched;  ///< H'y.
  plait::Output<Floats> gram;     ///< H'H, in CSR order.
  plait::Output<Floats> gain;     ///< Its diagonal.
  /// The squared magnitudes of its other entries, with zeros for the diagonal.
  plait::Output<Floats> coupling;

  void compute() {
    const int carriers = static_cast<int>(gain.size());
    for (int row = 0, entry = 0; row < carriers; ++row) {
      dot(column(row), &received[2 * row], kHeight, &matched[2 * row]);
#pragma GCC unroll 16
      for (int shift = 1 - kHeight; shift < kHeight; ++shift) {
        if (row + shift < 0 || row + shift >= carriers) continue;
        // Each column begins one row below the last.
        const int below = shift > 0 ? shift : 0;
        const int above = below - shift;
        float* value = &gram[2 * entry];
        dot(column(row) + 2 * below, column(row + shift) + 2 * above, kHeight - below - above, value);
        if (shift == 0) gain[row] = value[0];
        coupling[entry++] = shift == 0 ? 0 : value[0] * value[0] + value[1] * value[1];
      }
    }
  }

 private:
  static constexpr int kHeight = 2 * REACH + 1;

  const float* column(int carrier) const { return &channel[2 * kHeight * carrier]; }

  static void dot(const float* a, const float* b, int count, float* result) {
    float real = 0;
    float imaginary = 0;
    for (int i = 0; i < 2 * count; i += 2) {
      real += a[i] * b[i] + a[i + 1] * b[i + 1];
      imaginary += a[i] * b[i + 1] - a[i + 1] * b[i];
    }
    result[0] = real;
    result[1] = imaginary;
  }
};

/// From the decoder's beliefs to each symbol's mean and variance.
class Remap : public plait::Vertex {
 public:
  plait::Input<Floats> ones;  ///< The probability that each bit is 1.
  plait::Output<Floats> mean;
  plait::Output<Floats> variance;

  void compute() {
    constexpr float kUnit = UNIT;
    // The decoder may be sure, and wrong.
    constexpr float kDoubt = 0.01F;
    for (int carrier = 0; carrier < static_cast<int>(variance.size()); ++carrier) {
      float spread = kDoubt;
      for (int axis = 2 * carrier; axis < 2 * carrier + 2; ++axis) {
        const float is_negative = ones[2 * axis];
        const float is_outer = ones[2 * axis + 1];
        mean[axis] = kUnit * (1 - 2 * is_negative) * (1 + 2 * is_outer);
        spread += kUnit * kUnit * (1 + 8 * is_outer) - mean[axis] * mean[axis];
      }
      variance[carrier] = spread;
    }
  }
};
