// From the files that the user names to a model's inputs.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "picture_input.hpp"
#include "plait/nn.hpp"

namespace plait::cli {

struct Inputs {
  NamedArrays arrays;
  /// What was done to each picture, by the name of its input.
  std::map<std::string, std::string> pictures;
};

/// Reads the files of `arguments`, each [NAME=]FILE. Inputs that have no file are left out.
Inputs read_inputs(const std::vector<nn::Port>& ports, const std::vector<std::string>& arguments,
                   const PictureOptions& options = {});

/// The value for each input that `arguments`, each [NAME=]VALUE, give one. Those without a name go to
/// the remaining `ports` in order.
std::map<std::string, std::string> assign_to_inputs(const std::vector<nn::Port>& ports,
                                                    const std::vector<std::string>& arguments);

}  // namespace plait::cli
