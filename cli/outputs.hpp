#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "plait/nn.hpp"

namespace plait::cli {

/// The elements if they are few, and otherwise their range and mean.
std::string summarize(const Array& array);

/// Writes a .npy file for each output into `folder`, which is made if need be, and returns their paths by
/// name. Whatever the outputs are called, the files differ and lie directly in the folder.
std::map<std::string, std::string> write_outputs(const std::filesystem::path& folder,
                                                 const std::vector<nn::Port>& ports,
                                                 const NamedArrays& outputs);

}  // namespace plait::cli
