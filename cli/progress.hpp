#pragma once

#include <functional>
#include <string>

#include "timing.hpp"

namespace plait::cli {

/// A line on standard error that is rewritten as long work goes on, if that is a terminal, and wiped at the
/// end.
class Progress {
 public:
  Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  /// Calls `text` only if the line is due to change, so it is cheap enough for every iteration.
  void show(const std::function<std::string()>& text);

 private:
  bool is_terminal_;
  bool is_shown_ = false;
  Clock::time_point last_ = Clock::now();
};

}  // namespace plait::cli
