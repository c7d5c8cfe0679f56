#pragma once

#include <optional>

#include "backends/cpu/matmul.hpp"
#include "kernels/decode.hpp"

namespace plait::cpu {

/// A matrix that has been packed as EncodedPanels.
struct EncodedWeights {
  Format format{};
  PlacedRows panels;    ///< The pitch is in bytes.
  EncodedPanel form{};  ///< What all the panels share.
  bool has_whole_zeros = true;
};

/// Packs one constant float32 `matrix` of `bag` in 16 bits, if that changes none of its numbers.
std::optional<EncodedWeights> pack_halved(const ir::Bag& bag, const Layout& matrix, PlanBuilder& builder);

/// `may_round` is as in ops::EncodedMatMul.
[[gnu::cold]] void lower_encoded_product(const Factors& factors, const EncodedWeights& weights,
                                         bool may_round, PlanBuilder& builder);

}  // namespace plait::cpu
