#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdint>
#include <string>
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

/// A length that the data decide is past the capacity that a program was compiled for.
class CapacityError : public InputError {
 public:
  CapacityError(const std::string& message, std::int64_t needed) : InputError(message), needed_(needed) {}
  std::int64_t needed() const { return needed_; }

 private:
  std::int64_t needed_;
};

/// Throws `error` again, with `where` in front of its message.
[[noreturn, gnu::cold]] void fail_in(std::string_view where, const InputError& error);

/// Calls `work`, and puts `where()` in front of the message of any InputError.
template <class Where, class Work>
decltype(auto) with_context(const Where& where, const Work& work) {
  try {
    return work();
  } catch (const InputError& error) {
    fail_in(where(), error);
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
