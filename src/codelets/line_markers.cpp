#include "codelets/line_markers.hpp"

#include <algorithm>
#include <charconv>
#include <vector>

namespace plait::codelets {
namespace {

/// A line such as `# 12 "file.hpp" 1 3`.
bool is_marker(std::string_view line) {
  const std::size_t after_number = line.find_first_not_of("0123456789", 2);
  return line.starts_with("# ") && after_number != std::string_view::npos && after_number > 2 &&
         line.substr(after_number).starts_with(" \"");
}

}  // namespace

std::string unescape(std::string_view text) {
  std::string plain;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '\\' || i + 1 == text.size()) {
      plain += text[i];
      continue;
    }
    const std::string_view digits = text.substr(++i, 3);
    unsigned char octal = 0;
    if (const char* end = std::from_chars(digits.begin(), digits.end(), octal, 8).ptr;
        end != digits.begin()) {
      plain += static_cast<char>(octal);
      i += end - digits.begin() - 1;
    } else if (text[i] == 'n') {
      plain += '\n';
    } else {
      plain += text[i] == 't' ? '\t' : text[i];
    }
  }
  return plain;
}

Origins trace_origins(std::string_view preprocessed) {
  Origins origins;
  std::vector<bool> is_users = {true};  // for each file that is open
  for (std::size_t begin = 0, end = 0; end != std::string_view::npos; begin = end + 1) {
    end = preprocessed.find('\n', begin);
    const std::string_view line = preprocessed.substr(begin, end - begin);
    if (!line.starts_with('#') || !is_marker(line)) {
      if (is_users.back() && !line.starts_with("#pragma")) origins.users_code.append(line).push_back('\n');
      if (is_users.back()) origins.marked_code.append(line).push_back('\n');
      continue;
    }
    // Flag 1 enters a file, 2 returns to one, and 3 marks a system header.
    const std::size_t open = line.find('"');
    const std::size_t close = line.rfind('"');
    const std::string_view flags = line.substr(close + 1);
    if (flags.starts_with(" 2") && is_users.size() > 1) is_users.pop_back();
    if (flags.starts_with(" 1")) {
      const std::string file = unescape(line.substr(open + 1, close - open - 1));
      const bool is_system = flags.starts_with(" 1 3");
      const bool is_real = !file.starts_with('<');
      is_users.push_back(is_real && !is_system);
      if (is_real) origins.includes.emplace(file, is_system);
      if (file.starts_with(kEmbeddedFolder)) origins.embedded.push_back(file);
    }
    if (is_users.back() && !line.starts_with("# 0 "))
      origins.marked_code.append("#line").append(line.substr(1, close)).push_back('\n');
  }
  return origins;
}

}  // namespace plait::codelets
