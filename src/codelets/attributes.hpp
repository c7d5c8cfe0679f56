#pragma once

#include <string>

namespace plait::codelets {

/// Rewrites, in preprocessed code, the attributes of Poplar's compiler that the host's would refuse or
/// ignore.
std::string translate_attributes(const std::string& code);

}  // namespace plait::codelets
