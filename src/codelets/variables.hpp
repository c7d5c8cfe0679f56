#pragma once

#include <string>
#include <string_view>

namespace plait::codelets {

/// Returns the mangled name of one of the user's global or static variables, or an empty string if there is
/// none. Constants do not count. It returns "?" if the library has been stripped. `image` must be a shared
/// library that has loaded successfully.
std::string find_variable(std::string_view image);

}  // namespace plait::codelets
