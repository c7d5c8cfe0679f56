// What turns attention's scores into weights.
#pragma once

#include "backends/cpu/matmul.hpp"
#include "kernels/normalize.hpp"
#include "ops/attention.hpp"

namespace plait::cpu {

class Weighing {
 public:
  Weighing(const ir::Instr& instr, const ops::Attention::Form& form, PlanBuilder& builder);

  /// `scores` starts at the first of the rows and of the keys.
  void apply(const Frame& frame, std::int64_t item, Range rows, Range keys, Rows<float> scores) const;

  /// The keys that a mask leaves to any of `rows`, in whole blocks. The others get no weight, so long as the
  /// scores are moderate, and leaving them out changes no bit.
  Range unmasked(const Frame& frame, std::int64_t item, Range rows, std::int64_t keys) const;

  /// No product of moderate queries and keys comes near to what a mask subtracts.
  static constexpr float kModerate = 1e8F;

 private:
  struct Pass {
    MapKernel kernel;
    int slot;
    std::vector<Matrices> others{};
  };

  bool take_scale(const ops::Attention::Adjustment& adjustment, const ir::Object& operand);

  void (*softmax_)(const SoftmaxRows&);
  bool clears_nan_;
  std::vector<Pass> passes_;
  float scale_ = 1;
  std::optional<Matrices> bias_;
  /// If the only pass is a `where` that hides keys: the value of its condition that does.
  std::optional<bool> hiding_flag_;
};

}  // namespace plait::cpu
