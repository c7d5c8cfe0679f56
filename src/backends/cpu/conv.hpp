#pragma once

#include <functional>

#include "backends/cpu/gemm.hpp"
#include "kernels/window.hpp"

namespace plait::cpu {

/// A convolution whose maps are channels-last, with evenly spaced pixels in the output and the residual.
struct Convolution {
  bool is_open() const { return line.is_open() || pixels.is_open(); }

  Geometry geometry;
  // The pixels in a line of the input, and in all of the output. They are open only if that is one line.
  Length line;
  Length pixels;
  std::int64_t features;
  std::int64_t groups;
  Address input;
  PlacedRows output;
  PlacedFinish finish;
  Activation activation;  ///< Its tensors are matrices, with a row for each pixel.
  const ir::Object* weights;
  const ir::Object* scale;  ///< May be null.
};

/// Calls `lower` with the input as a matrix of any strides, which has a row for each pixel.
void with_pixels_as_rows(const ir::Instr& instr, const ops::Conv& op, PlanBuilder& builder,
                         const std::function<void(const Convolution& conv, const Placed& pixels)>& lower);

/// Reads a convolution's weights, multiplied by its scale.
template <class T>
class WeightReader {
 public:
  /// `scale` may be null.
  WeightReader(const ir::Object& weights, const ir::Object* scale);
  explicit WeightReader(const Convolution& conv) : WeightReader(*conv.weights, conv.scale) {}

  /// What every Derivation from these weights starts with.
  runtime::Derivation derivation(std::string_view method) const;

  /// Writes the weights of some channels and features: a row for each channel, and `tap_stride` between the
  /// rows of successive taps. `bags` are the Derivation's sources.
  void read(std::span<const std::byte* const> bags, Range channels, Range features, Rows<T> into,
            std::int64_t tap_stride) const;

 private:
  std::vector<const ir::Bag*> bags_;
  Layout weights_;
  std::optional<Layout> scale_;
  CopyKernel copy_;
};

extern template class WeightReader<float>;
extern template class WeightReader<double>;

/// The size of tile at which Winograd's method is quickest for a float32 `conv`; 0 if it would lose or cannot
/// apply.
std::int64_t winograd_tile(const Convolution& conv);
[[gnu::cold]] void lower_winograd(const Convolution& conv, std::int64_t tile, PlanBuilder& builder);

}  // namespace plait::cpu
