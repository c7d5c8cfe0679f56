#pragma once

#include <sys/wait.h>
#include <unistd.h>

namespace plait::test {

#if defined(__SANITIZE_THREAD__)
inline constexpr bool kHasThreadSanitizer = true;
#elif defined(__has_feature)
inline constexpr bool kHasThreadSanitizer = __has_feature(thread_sanitizer);
#else
inline constexpr bool kHasThreadSanitizer = false;
#endif

#if defined(__has_feature)
inline constexpr bool kIsSanitized = kHasThreadSanitizer || __has_feature(address_sanitizer);
#else
inline constexpr bool kIsSanitized = kHasThreadSanitizer;
#endif

/// Whether `check` returns true in a forked child, and neither dies nor hangs.
template <class Check>
bool holds_in_child(const Check& check) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    [&]() noexcept { _exit(check() ? 0 : 1); }();
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

}  // namespace plait::test
