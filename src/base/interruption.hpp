#pragma once

#include <chrono>

namespace plait {

/// Lets a host stop long work, as Python does at Ctrl-C. While one lives, work on its thread calls `check`
/// about ten times a second, and ends with whatever that throws.
class Interruption {
 public:
  explicit Interruption(void (*check)());
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  ~Interruption();

  /// This thread's innermost, or null.
  static Interruption* current();

  /// Takes a few nanoseconds unless a check is due.
  void poll();

 private:
  void (*check_)();
  Interruption* outer_;
  std::chrono::nanoseconds due_;
};

inline void poll_interruption() {
  if (Interruption* interruption = Interruption::current()) interruption->poll();
}

}  // namespace plait
