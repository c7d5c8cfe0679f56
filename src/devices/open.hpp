#pragma once

#include <memory>
#include <string>

#include "runtime/backend.hpp"

namespace plait {

/// The back end of the device called `name`. Refuses an unknown name, and lists the known ones.
std::unique_ptr<runtime::Backend> open_device(const std::string& name);

}  // namespace plait
