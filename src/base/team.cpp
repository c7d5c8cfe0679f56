#include "base/team.hpp"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <mutex>
#include <system_error>
#include <utility>

#include "base/fail.hpp"
#include "base/machine.hpp"
#include "base/mutex.hpp"

namespace plait {
namespace {

using Clock = std::chrono::steady_clock;

/// A helper spins for long enough to bridge a serial step, or a caller's work between runs, such as decoding
/// the next picture. Waking costs 50 microseconds or more, and the core's cache has gone cold.
constexpr auto kSpinTime = std::chrono::milliseconds(5);

/// Polls for a few microseconds, and then offers the core to any thread that lacks one.
template <class Condition>
bool poll(const Condition& done) {
  for (int i = 0; i < 128; ++i) {
    if (done()) return true;
#if defined(__x86_64__)
    _mm_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
  }
  std::this_thread::yield();
  return false;
}

}  // namespace

std::int64_t Team::Share::take(bool from_front) {
  std::uint64_t range = range_.load(std::memory_order_relaxed);
  for (;;) {
    const auto begin = static_cast<std::uint32_t>(range);
    const auto end = static_cast<std::uint32_t>(range >> 32);
    if (begin == end) return -1;
    const std::uint64_t rest = from_front ? range + 1 : range - (std::uint64_t{1} << 32);
    if (range_.compare_exchange_weak(range, rest, std::memory_order_acquire, std::memory_order_relaxed)) {
      return from_front ? begin : end - 1;
    }
  }
}

Team::Team(int size) : shares_(size) {}

Team::~Team() { stop(); }

void Team::start() {
  // A forked child has the handles but not the threads, and perhaps what is left of another thread's job.
  std::ignore = helpers_.release();
  for (Share& share : shares_) share.assign(0, 0);
  failed_.clear();
  helpers_ = std::make_unique<std::vector<std::thread>>();
  process_ = this_process();
  const int size = static_cast<int>(shares_.size());
  try {
    for (int thread = 1; thread < size; ++thread) helpers_->emplace_back(&Team::help, this, thread);
  } catch (const std::system_error& error) {
    throw MachineError(fmt::format("cannot start {} threads: {}", size, error.what()));
  }
}

void Team::stop() {
  if (process_ != this_process()) {
    std::ignore = helpers_.release();
    return;
  }
  stopping_ = true;
  ++generation_;
  generation_.notify_all();
  for (std::thread& helper : *helpers_) helper.join();
}

bool Team::claim() {
  const pid_t process = this_process();
  return claimed_in_.load(std::memory_order_relaxed) != process &&
         claimed_in_.exchange(process, std::memory_order_acquire) != process;
}

void Team::run_job(const Job& job, std::int64_t count) {
  if (count > UINT32_MAX) throw Error("too many tasks in one step");
  if (process_ != this_process()) start();
  job_ = job;
  unfinished_.store(count, std::memory_order_relaxed);
  const std::size_t size = shares_.size();
  for (std::size_t thread = 0; thread < size; ++thread) {
    shares_[thread].assign(count * thread / size, count * (thread + 1) / size);
  }
  ++generation_;
  generation_.notify_all();

  work(0);
  while (!poll([&] { return unfinished_.load(std::memory_order_acquire) == 0; })) {
  }
  if (failed_.test()) {
    failed_.clear();
    std::rethrow_exception(std::exchange(failure_, nullptr));
  }
}

void Team::help(int thread) {
  for (std::uint32_t seen = 0; !stopping_; work(thread)) {
    const auto sleep_at = Clock::now() + kSpinTime;
    while (!poll([&] { return generation_.load(std::memory_order_relaxed) != seen; })) {
      if (Clock::now() > sleep_at) generation_.wait(seen);
    }
    seen = generation_;
  }
}

void Team::work(int thread) {
  const int size = static_cast<int>(shares_.size());
  for (int offset = 0; offset < size; ++offset) {
    Share& share = shares_[(thread + offset) % size];
    std::int64_t index = share.take(offset == 0);
    if (index < 0) continue;

    // The job cannot change while this thread holds tasks that it has not reported as done.
    const FloatMode mode(/*flush_denormals=*/false);
    std::int64_t done = 0;
    for (; index >= 0; index = share.take(offset == 0), ++done) {
      try {
        if (!failed_.test(std::memory_order_relaxed)) job_.call(job_.closure, index, thread);
      } catch (...) {
        if (!failed_.test_and_set()) failure_ = std::current_exception();
      }
    }
    unfinished_.fetch_sub(done, std::memory_order_release);
  }
}

std::shared_ptr<TeamPool> TeamPool::of_size(int size) {
  static std::mutex mutex;
  static std::map<int, std::weak_ptr<TeamPool>> pools;
  // A forked child that inherited this mutex locked could never compile.
  const auto unlock = [] { mutex.unlock(); };
  [[maybe_unused]] static const int registered = pthread_atfork([] { mutex.lock(); }, unlock, unlock);
  const std::scoped_lock lock(mutex);
  std::shared_ptr<TeamPool> pool = pools[size].lock();
  if (pool == nullptr) pools[size] = pool = std::make_shared<TeamPool>(size);
  return pool;
}

TeamPool::TeamPool(int size) {
  if (size == 1) return;
  teams_.resize(std::max(1, available_cores() / size));
  for (auto& team : teams_) team = std::make_unique<Team>(size);
}

void TeamPool::start() {
  for (const auto& team : teams_) {
    if (!team->claim()) continue;  // its job starts them
    const Claim claimed(team.get());
    if (team->process_ != this_process()) team->start();
  }
}

TeamPool::Claim TeamPool::claim() {
  thread_local std::size_t last = 0;  // that team's threads have this caller's data in their caches
  for (std::size_t tries = 0; tries < teams_.size(); ++tries, ++last) {
    if (last >= teams_.size()) last = 0;
    if (teams_[last]->claim()) return Claim(teams_[last].get());
  }
  return nullptr;
}

}  // namespace plait
