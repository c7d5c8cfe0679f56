#include "base/mutex.hpp"

#include <pthread.h>
#include <unistd.h>

#include "base/interruption.hpp"
#include "plait/error.hpp"

namespace plait {

pid_t this_process() {
  static std::atomic<pid_t> process = getpid();
  static const bool follows_forks = pthread_atfork(nullptr, nullptr, [] { process = getpid(); }) == 0;
  return follows_forks ? process.load(std::memory_order_relaxed) : getpid();
}

void Mutex::lock() {
  enter();
  try {
    if (!mutex_.try_lock()) wait();
  } catch (...) {
    leave();
    throw;
  }
  holder_.store(std::this_thread::get_id(), std::memory_order_relaxed);
}

bool Mutex::try_lock() {
  enter();
  if (!mutex_.try_lock()) {
    leave();
    return false;
  }
  holder_.store(std::this_thread::get_id(), std::memory_order_relaxed);
  return true;
}

void Mutex::unlock() {
  holder_.store({}, std::memory_order_relaxed);
  mutex_.unlock();
  leave();
}

void Mutex::enter() {
  const pid_t process = this_process();
  Users users = users_;
  do {
    if (users.count > 0 && users.process != process) {
      throw MachineError(
          "another thread was using this object when the process forked, so the child cannot; "
          "make a new one, or start processes with spawn");
    }
  } while (!users_.compare_exchange_weak(users, {process, users.count + 1}));
}

void Mutex::leave() {
  Users users = users_;
  while (!users_.compare_exchange_weak(users, {users.process, users.count - 1})) {
  }
}

void Mutex::wait() {
  if (holder_.load(std::memory_order_relaxed) == std::this_thread::get_id())
    throw InputError("a callback cannot use the object that is calling it");
  // The timeout uses the system clock, since ThreadSanitizer does not see a lock that is taken with the
  // steady clock.
  while (!mutex_.try_lock_until(std::chrono::system_clock::now() + Interruption::kTimeBetweenChecks))
    poll_interruption();
}

}  // namespace plait
