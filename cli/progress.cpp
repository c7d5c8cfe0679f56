#include "progress.hpp"

#include <unistd.h>

#include <cstdio>

#include "console.hpp"

namespace plait::cli {
namespace {

constexpr double kSecondsPerUpdate = 0.1;
constexpr const char* kWipeLine = "\r\x1b[K";

}  // namespace

Progress::Progress() : is_terminal_(isatty(STDERR_FILENO) != 0 && !is_silenced()) {}

Progress::~Progress() {
  if (is_shown_) std::fputs(kWipeLine, stderr);
}

void Progress::show(const std::function<std::string()>& text) {
  if (!is_terminal_ || seconds_since(last_) < kSecondsPerUpdate) return;
  std::fputs((kWipeLine + printable(text())).c_str(), stderr);
  is_shown_ = true;
  last_ = Clock::now();
}

}  // namespace plait::cli
