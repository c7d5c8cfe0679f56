#include "plait/codelets.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "commands.hpp"
#include "console.hpp"

namespace plait::cli {

void execute(const Codelets& command) {
  try {
    compile_codelets(command.sources, command.output, command.options);
  } catch (const InputError& error) {
    // The compiler's lines follow a colon. They stay lines, so that an editor can jump to them, unless a
    // file's name could pass for one.
    const std::string_view message = error.what();
    const std::size_t colon = message.find(":\n");
    const auto spans_lines = [](const std::string& path) { return path.find('\n') != std::string::npos; };
    if (colon == std::string_view::npos || spans_lines(command.output) ||
        std::ranges::any_of(command.sources, spans_lines))
      throw;
    relay(message.substr(colon + 2));
    fail("{}", message.substr(0, colon));
  }
}

}  // namespace plait::cli
