#include "base/fail.hpp"

namespace plait {

void vfail(fmt::string_view message, fmt::format_args args) { throw InputError(fmt::vformat(message, args)); }

}  // namespace plait
