#pragma once

#include <gmock/gmock.h>

#include <string>

#include "plait/error.hpp"

namespace plait::test {

/// The message of the `Kind` that `work` throws, or a note that it threw none.
template <class Kind = InputError, class Work>
std::string refusal(const Work& work) {
  try {
    work();
  } catch (const Kind& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

}  // namespace plait::test

/// Expects `statement` to throw InputError with `text` in its message.
#define EXPECT_REFUSED(statement, text) \
  EXPECT_THAT(::plait::test::refusal([&] { statement; }), ::testing::HasSubstr(text))
