// The kernels of products of small integers. A word of 32 bits holds neighbours along the depth, so that to
// the blocking and to im2col, this is a float32 product of less depth.
#pragma once

#include "kernels/window.hpp"

namespace plait::cpu {

using Word = std::int32_t;

/// What happens to int32 sums on their way to memory. Columns start at a panel.
struct IntegerFinish {
  enum class Result : std::uint8_t {
    integers,
    floats,        ///< `finish(sum * scale * row scale)`
    bytes,         ///< Those, quantised.
    summed_bytes,  ///< Those, in steps from their zero, added to any other bytes and quantised again.
  };

  /// `clamp(round(value * per_step)) + zero`
  struct Rounding {
    float per_step = 1;
    float low = 0;
    float high = 0;
    std::int32_t zero = 0;
  };
  /// `steps * result.per_step + (bytes ^ flip) * gain + shift`, of which the rest is as in Rounding.
  struct Sum {
    Rows<const std::uint8_t> bytes{};
    std::uint8_t flip = 0;
    float gain = 0;
    float shift = 0;
    Rounding result{};
  };

  Result result = Result::floats;
  Rows<std::byte> into;  ///< The pitch counts bytes.
  std::int32_t left_zero = 0;
  const std::int32_t* row_sums = nullptr;  ///< Less the left zero point. Null if the weights' are all 0.
  const float* scales = nullptr;           ///< Null if the panels have them.
  bool has_one_scale = false;
  const float* row_scales = nullptr;
  Finish<float> finish{};  ///< For bytes, its clamp is part of the Rounding.
  Rounding rounding{};
  Sum sum{};
};

/// A panel begins with these rows of words, which have one for each column. Its weights follow.
struct PanelHeader {
  static constexpr int kSums = 0;  ///< Of the weights, as they are stored.
  static constexpr int kZeros = 1;
  static constexpr int kOffsets = 2;
  static constexpr int kScales = 3;  ///< float32
  static constexpr int kRows = 4;
};

struct IntegerBlock {
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;  ///< In words.
  Rows<const Word> a;
  Rows<const std::byte> b;  ///< A "row" is a panel.
  IntegerFinish finish;
};

/// One arithmetic, whose sums are exact.
struct IntegerKernel {
  /// How the left-hand side holds a byte.
  enum class Left : std::uint8_t { uint8, int8, int16 };

  Left left;
  void (*multiply)(const IntegerBlock& block);

  /// Of the left-hand side's numbers. The weights of one word lie side by side too.
  std::int64_t per_word() const { return left == Left::int16 ? 2 : 4; }
};

/// Some pixels of a depthwise convolution of uint8, whose pixels may be read up to a whole vector.
struct DepthwiseBlock {
  const Geometry* geometry;
  const std::uint8_t* input;
  std::int64_t first_pixel;
  std::int64_t pixels;
  Rows<const std::byte> b;  ///< For each tap, a word with an int16 weight in its lower half.
  std::byte* scratch;
  IntegerFinish finish;

  static constexpr std::int64_t kPixels = 24;
  static std::size_t scratch_bytes(const Geometry& geometry) {
    return (kPixels * geometry.taps() + geometry.input.channels + 64) * sizeof(void*);
  }
};

/// The depth over which 16-bit numbers share a scale.
inline constexpr std::int64_t kRoundedRun = 256;

struct IntegerKernels {
  /// For int8 weights.
  IntegerKernel bytes;
  /// For int16 weights. It is null where float32 would be as quick.
  void (*multiply_rounded)(const IntegerBlock& block);
  void (*depthwise)(const DepthwiseBlock& block);
  /// Copies bytes with their top bits flipped by `flip`, as uint8 or else as int16.
  void (*copy_bytes)(Strided<const std::byte> from, std::uint8_t flip, bool widens, Rows<std::byte> into,
                     std::int64_t rows, std::int64_t columns);
  /// The sum of the numbers in `count` words of a left-hand side.
  std::int32_t (*sum_words)(const Word* words, std::int64_t count);

  // These round a run to int16, with a scale so large that no sum of products can overflow.
  float (*round_row)(const float* from, std::int64_t depth, Word* into);
  /// From a panel of floats to a whole one of int16.
  void (*round_panel)(const float* from, std::int64_t depth, std::byte* into);
};

IntegerKernels integer_kernels();

/// For tests: whether the kernels may use the processor's dot products, if it has them.
void allow_dot_products(bool allowed);

}  // namespace plait::cpu
