#pragma once

#include <string>
#include <vector>

#include "commands.hpp"
#include "inputs.hpp"
#include "plait/nn.hpp"

namespace plait::cli {

/// Every input of `model`: from its file if `command` names one, and otherwise seeded random numbers.
/// Open extents come from `shapes`, each [NAME=]1x3x224x224, or from another input with the same symbol;
/// failing that, a leading one is 1 and any other is refused.
NamedArrays inputs_or_stand_ins(const nn::Model& model, const NetworkCommand& command,
                                const std::vector<std::string>& shapes);

/// The inputs' files. Where `command` gives a shape, a picture is resized to it, and an array must have it.
Inputs read_shaped_inputs(const nn::Model& model, const Run& command);

}  // namespace plait::cli
