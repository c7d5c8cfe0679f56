#pragma once

#include <memory>

#include "plait/options.hpp"
#include "runtime/backend.hpp"

namespace plait {

/// The back end of `options.device`. Refuses an unknown name, and lists the known ones.
std::unique_ptr<runtime::Backend> open_device(const Options& options);

}  // namespace plait
