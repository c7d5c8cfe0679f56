// What readers of text share.
#pragma once

#include <string_view>

namespace plait::formats {

/// `text` without the mark that Windows editors put in front of UTF-8.
constexpr std::string_view without_bom(std::string_view text) {
  constexpr std::string_view kBom = "\xef\xbb\xbf";
  return text.starts_with(kBom) ? text.substr(kBom.size()) : text;
}

}  // namespace plait::formats
