// What the commands on networks share.
#pragma once

#include <map>

#include "cli/commands.hpp"
#include "cli/common/console.hpp"

namespace plait::cli {

nn::Model load_model(const NetworkCommand& command, const Options& options);

/// `model`, with random weights and a note that says so if it has none.
nn::Model compilable(const nn::Model& model);

/// An object with the name, shape and dtype. An open extent is its symbol, or else null.
Json to_json(const nn::Port& port);

using Shapes = std::map<std::string, Shape>;

/// The shapes of `arrays`, and those that --shape gives to other inputs.
Shapes given_shapes(const nn::Model& model, const NetworkCommand& command, const NamedArrays& arrays = {});

struct Inputs {
  NamedArrays arrays;
  /// What was done to each picture, by the name of its input.
  std::map<std::string, std::string> pictures;
};

/// Reads the files of -i. A picture is resized to its input's entry in `shapes`, and an array must match
/// that.
Inputs read_inputs(const nn::Model& model, const NetworkCommand& command,
                   const nn::PictureOptions& picture = {}, const Shapes& shapes = {});

/// Every input of `model`: from its file if there is one, and otherwise seeded random numbers. Open extents
/// come from --shape or from another input with the same symbol; failing that, a leading one is 1.
NamedArrays inputs_or_stand_ins(const nn::Model& model, const NetworkCommand& command);

}  // namespace plait::cli
