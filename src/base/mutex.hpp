#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <mutex>
#include <thread>

namespace plait {

/// `getpid` without the system call.
pid_t this_process();

/// A mutex that throws where another would wait for ever: if this thread holds it already, as when a callback
/// uses its caller, or if a fork has left its holder behind. An Interruption can end any other wait.
class Mutex {
 public:
  void lock();
  bool try_lock();
  void unlock();

 private:
  /// The threads that hold the mutex or wait for it.
  struct alignas(std::uint64_t) Users {
    pid_t process = 0;
    std::int32_t count = 0;
  };

  void enter();
  void leave();
  void wait();

  std::timed_mutex mutex_;
  std::atomic<Users> users_;
  std::atomic<std::thread::id> holder_;
};

}  // namespace plait
