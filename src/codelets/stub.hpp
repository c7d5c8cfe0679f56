#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "codelets/outline.hpp"

namespace plait::codelets {

/// A function in the stub that does nothing, and stands in for constructors that are never defined.
inline constexpr std::string_view kEmptyConstructor = "plait_empty_constructor";

/// Code to follow the user's, which needs no preprocessing. It defines `plait_classes`, which lists those of
/// `classes` that are vertex classes.
std::string write_stub(const std::vector<ClassName>& classes, const Outline& outline);

/// Turns a canonical name into one that is looked up in the global namespace, with `half` in scope.
ClassName instance_name(const std::string& name);

}  // namespace plait::codelets
