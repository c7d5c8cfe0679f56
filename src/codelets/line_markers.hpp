// What the preprocessor's line markers tell about its output.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace plait::codelets {

/// Stands for the folder of the embedded headers, in preprocessed text and so in messages.
inline constexpr std::string_view kEmbeddedFolder = "<plait>";
inline constexpr std::string_view kStubFile = "<plait>/stub";

struct Origins {
  /// The lines that come from the user's own files, less markers and pragmas.
  std::string users_code;
  /// The same lines, but with their pragmas, and with `#line` for markers.
  std::string marked_code;
  /// Each included file, and whether it is a system header.
  std::map<std::string, bool> includes;
  /// The embedded headers that it includes, which are not files on disk.
  std::vector<std::string> embedded;
};

Origins trace_origins(std::string_view preprocessed);

/// What lies between the quotes of a marker or of a string that the preprocessor has made.
std::string unescape(std::string_view text);

}  // namespace plait::codelets
