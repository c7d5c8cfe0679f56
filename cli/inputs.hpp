// From the files that the user names to a model's inputs.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "commands.hpp"
#include "picture_input.hpp"
#include "plait/nn.hpp"

namespace plait::cli {

struct Inputs {
  NamedArrays arrays;
  /// What was done to each picture, by the name of its input.
  std::map<std::string, std::string> pictures;
};

/// Reads the files that `command` gives. Inputs that have no file are left out.
Inputs read_inputs(const std::vector<nn::Port>& ports, const NetworkCommand& command,
                   const PictureOptions& options);

/// Refuses to make inputs of so many bytes. A model declares their sizes, which cost its file nothing.
void check_input_memory(double bytes, std::size_t max_memory);

/// The value for each input that `arguments`, each [NAME=]VALUE, give one. Those without a name go to
/// the remaining `ports` in order.
std::map<std::string, std::string> assign_to_inputs(const std::vector<nn::Port>& ports,
                                                    const std::vector<std::string>& arguments);

}  // namespace plait::cli
