// The label of a fused instruction lists those of its parts.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "plait/experimental/ir.hpp"

namespace plait::passes {

/// The labels of `parts`, each once, as in "conv1 + relu1". If any of the parts can fail, only those are
/// named, so that an error points at its own node.
std::string joined_labels(const std::vector<const ir::Instr*>& parts);

/// The names in a label.
std::vector<std::string_view> names_in(std::string_view label);

}  // namespace plait::passes
