#include "plait/codelets.hpp"

#include <algorithm>
#include <csignal>

#include "base/fail.hpp"
#include "base/interruption.hpp"
#include "cli/commands.hpp"
#include "cli/common/console.hpp"

namespace plait::cli {
namespace {

volatile std::sig_atomic_t pending_signal = 0;

/// While it lives, Ctrl-C or a request to end first unwinds the work, which removes the compiler's folder.
class DeferredSignals {
 public:
  DeferredSignals() {
    struct sigaction note {};
    note.sa_handler = [](int number) { pending_signal = number; };
    note.sa_flags = static_cast<int>(SA_RESETHAND);  // so that raising it again ends the process
    for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
      struct sigaction inherited {};
      sigaction(number, nullptr, &inherited);
      if (inherited.sa_handler != SIG_IGN) sigaction(number, &note, nullptr);
    }
  }
  DeferredSignals(const DeferredSignals&) = delete;
  DeferredSignals& operator=(const DeferredSignals&) = delete;
  ~DeferredSignals() {
    if (pending_signal != 0) std::raise(pending_signal);
  }

 private:
  Interruption interruption_{[] {
    if (pending_signal != 0) throw MachineError("interrupted");
  }};
};

}  // namespace

void execute(const Codelets& command) {
  const DeferredSignals signals;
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
    print_diagnostics(message.substr(colon + 2));
    fail("{}", message.substr(0, colon));
  }
}

}  // namespace plait::cli
