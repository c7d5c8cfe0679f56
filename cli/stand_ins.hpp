#pragma once

#include <string>
#include <vector>

#include "commands.hpp"
#include "plait/nn.hpp"

namespace plait::cli {

/// Every input of `model`: from its file if `command` names one, and otherwise seeded random numbers.
/// Open extents come from `shapes`, each [NAME=]1x3x224x224, or from another input with the same symbol;
/// failing that, a leading one is 1 and any other is refused.
NamedArrays inputs_or_stand_ins(const nn::Model& model, const NetworkCommand& command,
                                const std::vector<std::string>& shapes);

}  // namespace plait::cli
