#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <exception>
#include <memory>
#include <thread>
#include <vector>

#include "base/float_mode.hpp"
#include "base/memory.hpp"

namespace plait {

/// Persistent threads that help one caller at a time through batches of independent tasks.
///
/// The caller waits for tasks, never for threads. So a helper that is asleep or has lost its core costs
/// nothing: the others take its share. A forked child starts helpers of its own when it first has work.
class Team {
 public:
  /// Its `size - 1` helpers start with its first job, since that takes longer than a small program does.
  explicit Team(int size);
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  /// Calls `task(index, thread)` for each index below `count`, where `thread` is below the team's size and 0
  /// for the caller. It allocates nothing once the helpers have started. It rethrows a task's exception,
  /// after which no more tasks are begun.
  template <class Task>
  void run(std::int64_t count, const Task& task) {
    const auto call = [](const void* closure, std::int64_t index, int thread) {
      (*static_cast<const Task*>(closure))(index, thread);
    };
    run_job({call, &task}, count);
  }

 private:
  friend class TeamPool;

  struct Job {
    void (*call)(const void* closure, std::int64_t index, int thread);
    const void* closure;
  };

  /// A thread's share of the tasks. It takes them from the front, and others steal from the back, so that a
  /// thread tends to keep the same rows, and its cache, from step to step.
  class alignas(kAlignment) Share {
   public:
    void assign(std::uint64_t begin, std::uint64_t end) {
      range_.store(begin | end << 32, std::memory_order_release);
    }
    /// Returns a task's index, or -1 if none is left.
    std::int64_t take(bool from_front);

   private:
    std::atomic<std::uint64_t> range_{0};
  };

  /// Tries to reserve the team for this caller until `release`, and returns whether it did.
  bool claim();
  void release() { claimed_in_.store(0, std::memory_order_release); }

  void run_job(const Job& job, std::int64_t count);
  void help(int thread);
  void work(int thread);
  void start();
  void stop();

  Job job_{};
  std::vector<Share> shares_;
  alignas(kAlignment) std::atomic<std::uint32_t> generation_{0};
  std::atomic<bool> stopping_{false};
  alignas(kAlignment) std::atomic<std::int64_t> unfinished_{0};
  std::atomic_flag failed_;
  std::exception_ptr failure_;
  /// The process whose thread is using it, or 0. After a fork, the parent's claim counts for nothing.
  alignas(kAlignment) std::atomic<pid_t> claimed_in_{0};
  std::unique_ptr<std::vector<std::thread>> helpers_;
  pid_t process_ = 0;
};

/// The process's teams of one size: as many as fit on its cores, shared by every Engine of that size.
class TeamPool {
 public:
  /// The threads end when the last holder lets go.
  static std::shared_ptr<TeamPool> of_size(int size);

  explicit TeamPool(int size);

  /// Starts the helpers of every team now, so that no job has to.
  void start();

  /// The right to use the teams for a scope. A team is claimed only while it has tasks, so a holder that
  /// waits in a callback keeps none from others. If all are busy, so are the cores, and the holder works
  /// alone.
  class Lease {
   public:
    explicit Lease(TeamPool& pool) : pool_(&pool) {}

    template <class Task>
    void run(std::int64_t count, const Task& task) const {
      if (const Claim team = count > 1 ? pool_->claim() : nullptr) return team->run(count, task);
      for (std::int64_t index = 0; index < count; ++index) task(index, 0);
    }

   private:
    TeamPool* pool_;
    FloatMode mode_{/*flush_denormals=*/false};
  };

 private:
  struct Release {
    void operator()(Team* team) const { team->release(); }
  };
  using Claim = std::unique_ptr<Team, Release>;

  /// Returns null if all the teams are busy.
  Claim claim();

  std::vector<std::unique_ptr<Team>> teams_;
};

}  // namespace plait
