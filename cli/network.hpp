// What the commands on networks share.
#pragma once

#include <optional>
#include <string>

#include "commands.hpp"
#include "json.hpp"
#include "plait/nn.hpp"

namespace plait::cli {

nn::Model load_model(const NetworkCommand& command, const Options& options);

/// `model`, with random weights and a note that says so if it has none.
nn::Model compilable(const nn::Model& model);

/// The type and declared shape, such as "float32 [batch, 3, ?, ?]".
std::string describe(const nn::Port& port);

/// An object with the name, shape and dtype. An open extent is its symbol, or else null.
Json to_json(const nn::Port& port);

/// A port with no open extent.
nn::Port fixed_port(const std::string& name, DType dtype, const Shape& shape);

/// An Engine for `inputs`. Empty, with a warning, if the model runs but not as one plan.
std::optional<Engine> single_plan(const nn::Model& model, const NamedArrays& inputs);
/// Binds `inputs`, and new outputs.
void bind_arrays(Engine& engine, const NamedArrays& inputs);
/// Both of those.
std::optional<Engine> bound_engine(const nn::Model& model, const NamedArrays& inputs);

}  // namespace plait::cli
