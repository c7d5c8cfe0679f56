#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <string_view>
#include <utility>

#include "plait/dtype.hpp"
#include "plait/error.hpp"

namespace plait {

/// Not inline, since there are thousands of refusals, and each would hold the code that throws.
[[noreturn, gnu::cold]] void vfail(fmt::string_view message, fmt::format_args args);

/// Refuses bad input. The message names the place, the cause and, where there is one, the remedy.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  vfail(message, fmt::make_format_args(args...));
}

/// Calls `work`, and puts `where()` in front of the message of any InputError.
template <class Where, class Work>
decltype(auto) with_context(const Where& where, const Work& work) {
  try {
    return work();
  } catch (const InputError& error) {
    fail("{}: {}", where(), error.what());
  }
}

/// Calls `work`, and puts the node's `label`, unless it is empty, in the message of any InputError.
template <class Work>
decltype(auto) with_label(std::string_view label, const Work& work) {
  if (label.empty()) return work();
  return with_context([&] { return fmt::format("node {:?}", label); }, work);
}

}  // namespace plait

template <>
struct fmt::formatter<plait::DType> : fmt::formatter<std::string_view> {
  auto format(plait::DType dtype, fmt::format_context& context) const {
    return fmt::formatter<std::string_view>::format(plait::to_string(dtype), context);
  }
};
