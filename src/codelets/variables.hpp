#pragma once

#include <string>
#include <string_view>

namespace plait::codelets {

/// The mangled name of one of the user's global or static variables in a shared library that has been loaded
/// with success, or nothing. Constants do not count. "?" if the library has been stripped.
std::string find_variable(std::string_view image);

}  // namespace plait::codelets
