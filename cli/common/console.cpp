#include "cli/common/console.hpp"

#include <unistd.h>
#include <cerrno>
#include <cstdio>
#include <set>
#include <system_error>

#include "base/fail.hpp"

namespace plait::cli {
namespace {

constexpr double kSecondsPerUpdate = 0.1;
constexpr const char* kWipeLine = "\r\x1b[K";

bool silenced = false;

}  // namespace

void silence(bool is_silent) { silenced = is_silent; }

void print(std::string_view lines) {
  if (silenced) return;
  const std::string text = printable(lines, "\n");
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) return;
  if (errno == EPIPE) throw ReaderLeft();
  throw MachineError("cannot write to standard output: " + std::generic_category().message(errno));
}

void notify(std::string_view kind, std::string_view message) {
  if (!silenced) std::fputs(fmt::format("plait: {}: {}\n", kind, printable(message)).c_str(), stderr);
}

void warn_once(const std::string& message) {
  static std::set<std::string> given;
  if (given.insert(message).second) notify("warning", message);
}

void print_diagnostics(std::string_view lines) {
  std::fputs((printable(lines, "\n") + '\n').c_str(), stderr);
}

Progress::~Progress() {
  if (is_shown_) std::fputs(kWipeLine, stderr);
}

void Progress::show(const std::function<std::string()>& text) {
  static const bool is_terminal = isatty(STDERR_FILENO) != 0;
  if (!is_terminal || silenced || seconds_since(last_) < kSecondsPerUpdate) return;
  std::fputs((kWipeLine + printable(text())).c_str(), stderr);
  is_shown_ = true;
  last_ = Clock::now();
}

}  // namespace plait::cli
