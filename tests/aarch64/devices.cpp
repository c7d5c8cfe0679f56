// The two devices that the tests of the cpu back end open, so that the others need not be cross-compiled.
#include "backends/cpu/backend.hpp"
#include "backends/reference/backend.hpp"
#include "devices/open.hpp"

namespace plait {

std::unique_ptr<runtime::Backend> open_device(const Options& options) {
  if (options.device == "reference") return std::make_unique<reference::Backend>();
  return std::make_unique<cpu::Backend>();
}

}  // namespace plait
