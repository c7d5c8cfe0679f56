#pragma once

#include <chrono>

namespace plait {

/// Lets a host stop long work, as Python does at Ctrl-C. While one lives, work on its thread calls `check`
/// about ten times a second, and ends with whatever that throws.
class Interruption {
 public:
  /// A check may wait for a lock, such as Python's, so short work makes none and long work few.
  static constexpr std::chrono::milliseconds kTimeBetweenChecks{100};

  explicit Interruption(void (*check)());
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  ~Interruption();

  /// Returns this thread's innermost Interruption, or null.
  static Interruption* current();

  /// Calls the check if one is due, and otherwise takes a few nanoseconds.
  void poll();
  void check_now();

 private:
  void (*check_)();
  Interruption* outer_;
  std::chrono::nanoseconds due_;
};

inline void poll_interruption() {
  if (Interruption* interruption = Interruption::current()) interruption->poll();
}

}  // namespace plait
