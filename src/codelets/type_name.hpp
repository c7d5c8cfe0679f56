#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace plait::codelets {

/// Returns the canonical spelling of a class's name: "ns::Scale< unsigned, 4u >" becomes "ns::Scale<unsigned
/// int, 4>". Returns nothing if the text is not such a name, so the result is safe to paste into code.
std::optional<std::string> canonical_name(std::string_view text);

}  // namespace plait::codelets
