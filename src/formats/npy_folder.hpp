#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "plait/array.hpp"

namespace plait::formats {

/// Writes a .npy file for each of `names` into `folder`, which is made if need be, and returns the paths by
/// name. Whatever the arrays are called, the files differ and lie directly in the folder.
std::map<std::string, std::string> write_npy_folder(const std::filesystem::path& folder,
                                                    const std::vector<std::string>& names,
                                                    const NamedArrays& arrays);

}  // namespace plait::formats
