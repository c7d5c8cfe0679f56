#pragma once

#include <memory>
#include <string>

#include "codelets/embedded/plait/abi.hpp"
#include "ir/vertex_abi.hpp"

namespace plait::codelets {

/// Turns the compiler's account of a class into the engine's. Refuses a class that the engine could not fill
/// in completely, or could not copy.
std::shared_ptr<VertexClass> describe(const std::string& name, const abi::Class& compiled,
                                      std::shared_ptr<const void> library);

}  // namespace plait::codelets
