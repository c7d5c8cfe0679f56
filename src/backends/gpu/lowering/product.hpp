// What matmul and convolution share: the tiled kernel, and the epilogue.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "backends/gpu/lowering/lowering.hpp"
#include "ops/product.hpp"

namespace plait::gpu {

/// Where a batch of products goes. Every tensor has the result's shape: [batch..., rows..., columns].
struct Destination {
  /// `view` gives that shape to a tensor that is shaped like the instruction's result.
  static Destination of(const ir::Instr& instr, const ops::Product& op, Lowering& gpu, int batch_rank,
                        const std::function<Placed(const Placed&)>& view);

  std::int64_t batches() const;
  std::int64_t columns() const { return result.layout.shape.back(); }
  std::int64_t rows() const { return result.layout.size() / (batches() * columns()); }

  /// Gives `kernel` what FINISH, of kernels/epilogue.cl, needs.
  void pass_to(Kernel& kernel) const;

  Placed result;
  int batch_rank;
  std::optional<Placed> scale{}, bias{}, residual{};
  std::optional<std::pair<double, double>> clamp{};
  const ops::Elementwise* activation = nullptr;
  std::vector<Placed> others{};  ///< The activation's operands after the product.
};

/// Defines the types `L` and `R` that the factors are stored in, and `A` of the sums. `LEFT(x)` and
/// `RIGHT(x, batch, depth, column)` decode an element. A batch is one of the convolution's groups of
/// `features`, if that is not 0.
void pass_factors(Kernel& kernel, const ir::Instr& instr, std::int64_t features, Lowering& gpu);

/// How a factor of a product is best read.
struct Factor {
  bool is_along_depth;
  std::int64_t width;  ///< Of its widest packs in that direction, which divide it.
};

/// Completes and adds product.cl's `product`, which has its left operand and its factors' types already. `b`
/// is [batch..., depth, columns], unless it is packed.
void add_product(Lowering& gpu, const std::string& name, Kernel kernel, const Factor& left, const Placed& b,
                 std::int64_t depth, const Destination& into);

}  // namespace plait::gpu
