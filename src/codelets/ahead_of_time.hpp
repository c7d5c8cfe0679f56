#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace plait::codelets {

/// The shared libraries in a file made by `compile_codelets`. Its name is for messages.
std::vector<std::string> libraries_in(std::string_view archive, const std::string& name);

}  // namespace plait::codelets
