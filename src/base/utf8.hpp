#pragma once

#include <string_view>

namespace plait {

constexpr bool begins_character(char byte) { return (byte & 0xc0) != 0x80; }

/// Returns as many whole characters of UTF-8 as fit in `bytes`.
constexpr std::string_view cut_to(std::string_view text, std::size_t bytes) {
  while (bytes > 1 && bytes < text.size() && !begins_character(text[bytes])) --bytes;
  return text.substr(0, bytes);
}

}  // namespace plait
