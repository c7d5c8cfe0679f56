// Ops that slide a window over a feature map shaped [batch, channels, spatial...].
#pragma once

#include <array>
#include <functional>

#include "ops/product.hpp"

namespace plait::ops {

/// How a window slides along one spatial axis.
struct Slide {
  std::int64_t kernel = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t pad_before = 0;
  std::int64_t pad_after = 0;

  /// The input position under `tap` of the window at `output`; it may lie in the padding.
  std::int64_t source(std::int64_t output, std::int64_t tap = 0) const {
    return output * stride + tap * dilation - pad_before;
  }

  struct Taps {
    std::int64_t begin;
    std::int64_t end;
    std::int64_t count() const { return end - begin; }
  };
  /// The taps of the window at `output` that fall on an input of `extent`.
  Taps taps(std::int64_t output, std::int64_t extent) const {
    const auto taps_before = [&](std::int64_t position) {
      const std::int64_t distance = std::max<std::int64_t>(position - source(output), 0);
      return std::min(kernel, dilation == 1 ? distance : (distance + dilation - 1) / dilation);
    };
    return {taps_before(0), taps_before(extent)};
  }
};

/// A Slide for each of one to three spatial axes.
using Window = std::vector<Slide>;

// Loops are written once, for depth, height and width. These give a map with fewer axes leading ones.
using Slides3 = std::array<Slide, 3>;
Slides3 in_3d(const Window& window);

struct Map3 {
  explicit Map3(const ir::Layout& layout);
  std::int64_t batch, channels;
  std::array<std::int64_t, 3> extents{1, 1, 1};
  std::int64_t batch_stride, channel_stride;
  std::array<std::int64_t, 3> strides{};

  /// The distance of a pixel's first channel from the map's first element.
  std::int64_t at(std::int64_t image, std::int64_t z, std::int64_t y, std::int64_t x) const {
    return image * batch_stride + z * strides[0] + y * strides[1] + x * strides[2];
  }
};

/// Cross-correlation with weights shaped [features, channels / groups, kernel...].
class Conv final : public Product {
 public:
  Conv(Window window, std::int64_t groups, const Epilogue& epilogue = {})
      : Product(epilogue), window_(std::move(window)), groups_(groups) {}

  const Window& window() const { return window_; }
  std::int64_t groups() const { return groups_; }
  /// Whether each pixel of the result comes from the same pixel of the input alone.
  bool is_pointwise() const;
  /// The element of the result at `index`, before it is rounded.
  double element(Views operands, const Index& index) const;
  /// Calls `visit` with the positions in the input and in the weights of each term of that element.
  void for_each_term(Views operands, const Index& index,
                     const std::function<void(std::int64_t, std::int64_t)>& visit) const;

  std::shared_ptr<const Product> with(const Epilogue& epilogue) const override;
  int feature_axis(int /*rank*/) const override { return 1; }

  std::string name() const override { return "conv"; }
  Fields fields() const override;
  std::vector<Type> infer(Types operands) const override;
  double flops(Types operands) const override;
  Reach reach(Types operands, std::size_t operand, int axis) const override;
  void evaluate(Views operands, Views results) const override;

 private:
  Window window_;
  std::int64_t groups_;
};

/// Padding takes no part. A window that lies wholly in it gives -infinity (max) or 0 (average).
class Pool final : public ir::Op {
 public:
  enum class Kind : std::uint8_t { max, average };

  Pool(Kind kind, Window window) : kind_(kind), window_(std::move(window)) {}

  Kind kind() const { return kind_; }
  const Window& window() const { return window_; }

  std::string name() const override { return kind_ == Kind::max ? "max_pool" : "average_pool"; }
  Fields fields() const override;
  std::vector<Type> infer(Types operands) const override;
  double flops(Types operands) const override;
  bool can_fail() const override { return false; }
  void evaluate(Views operands, Views results) const override;

 private:
  Kind kind_;
  Window window_;
};

/// For each window of a max pooling, the int64 row-major position in its plane of the first NaN or else of
/// the first maximum. A window that lies wholly in the padding gives the number of pixels.
class PeakPositions final : public ir::Op {
 public:
  explicit PeakPositions(Window window) : pool_(Pool::Kind::max, std::move(window)) {}

  const Window& window() const { return pool_.window(); }

  std::string name() const override { return "peak_positions"; }
  Fields fields() const override { return pool_.fields(); }
  std::vector<Type> infer(Types operands) const override {
    return {{DType::int64, pool_.infer(operands)[0].shape}};
  }
  double flops(Types operands) const override { return pool_.flops(operands); }
  bool can_fail() const override { return false; }
  void evaluate(Views operands, Views results) const override;

 private:
  Pool pool_;
};

/// Whether `instr` is a convolution or a pooling with so few channels, or so few features, that vectors are
/// better filled along the lines of its maps.
bool is_narrow(const ir::Instr& instr);

/// Whether `instr` is a convolution or a pooling that does too little with each element to repay moving the
/// channels last and back.
bool is_light(const ir::Instr& instr);

}  // namespace plait::ops
