#pragma once

#include <string>
#include <string_view>

namespace plait::formats {

inline bool is_gzip(std::string_view bytes) { return bytes.starts_with("\x1f\x8b"); }

/// All the members of a gzip file, joined. Refuses one that is damaged, cut short or past the limit.
std::string gunzip(std::string_view bytes);

/// Inflates the first `count` bytes, or as many as the data gives.
std::string gunzip_beginning(std::string_view bytes, std::size_t count);

std::string gzip(std::string_view bytes);

}  // namespace plait::formats
