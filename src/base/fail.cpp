#include "base/fail.hpp"

namespace plait {

void vfail(fmt::string_view message, fmt::format_args args) { throw InputError(fmt::vformat(message, args)); }

void fail_in(std::string_view where, const InputError& error) {
  const std::string message = fmt::format("{}: {}", where, error.what());
  if (const auto* full = dynamic_cast<const CapacityError*>(&error))
    throw CapacityError(message, full->needed());
  throw InputError(message);
}

}  // namespace plait
