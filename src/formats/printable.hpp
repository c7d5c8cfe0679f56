#pragma once

#include <string>
#include <string_view>

namespace plait::formats {

/// `text` with invalid UTF-8, and the control characters that are not in `kept`, written as escapes.
std::string printable(std::string_view text, std::string_view kept = "");

}  // namespace plait::formats
