#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

#include "base/mutex.hpp"
#include "plait/engine.hpp"
#include "runtime/constant_cache.hpp"
#include "runtime/plan.hpp"
#include "runtime/workspace.hpp"

namespace plait::graph {

/// The plans of one model, matrix or solver, on one device, and the memory in which they run. Any number of
/// threads may use it at once.
///
/// The plans share their constants, and each concurrent caller has one arena for all of them. All of that is
/// counted in bytes, and kept within `max_memory`: plans are dropped, the least recently used first, and a
/// caller whose arena still does not fit waits for another to finish.
class PlanCache {
 public:
  using Plan = std::shared_ptr<const runtime::Plan>;

  /// Names a job whose plans are alternatives for different shapes, such as one stage of a network. Each site
  /// keeps the plan that it used last, and its others share a budget.
  using Site = const void*;

  /// A plan in the cache. A user derives from it, and adds what the plan was compiled for.
  class Entry {
   public:
    virtual ~Entry() = default;

    Plan plan;  ///< Null to record that there is nothing to run.

   private:
    friend PlanCache;
    Site site_ = nullptr;
    bool is_cached_ = false;
    std::size_t own_bytes_ = 0;                                    // all but the plan and its constants
    std::vector<std::shared_ptr<std::optional<Engine>>> engines_;  // one for each caller
  };

  struct Policy {
    std::size_t max_memory = 0;       ///< As in Options.
    bool expects_more_plans = false;  ///< As in ConstantCache.
    bool generates_tokens = false;    ///< Likewise.
    /// Whether variables carry over from run to run, so that only `max_memory` may drop a plan.
    bool keeps_state = false;
    /// Plans that are quick to make, and seldom wanted twice, are not worth searching many for.
    std::size_t most_spares = SIZE_MAX;
  };

  explicit PlanCache(const Policy& policy);

  /// Like Engine's constructor, but shares constants with the other plans.
  Plan compile(const Graph& graph, const Program& program, const Options& options);

  /// The entry of `site` that `fits`, or else a new one from `make`. All of a site's entries have the type T.
  /// Callers that find their entry never wait for another's compilation.
  template <class T, class Fits, class Make>
  std::shared_ptr<T> get(Site site, const Fits& fits, const Make& make) {
    const auto entry_fits = [&](const Entry& entry) { return fits(static_cast<const T&>(entry)); };
    return std::static_pointer_cast<T>(find_or_make(site, std::cref(entry_fits), std::cref(make)));
  }

  /// The same, for plans that are chosen by comparing a `key`. `make` returns the Plan.
  template <class Key, class Make>
  std::shared_ptr<Entry> get(const Key& key, const Make& make) {
    const auto make_entry = [&] {
      auto entry = std::make_shared<Keyed<Key>>(key);
      entry->plan = make();
      return entry;
    };
    return get<Keyed<Key>>(
        nullptr, [&](const Keyed<Key>& entry) { return entry.key == key; }, make_entry);
  }

  /// Calls `work` with an Engine for `entry`, as its last user left it. `work` must run it on this thread.
  template <class Work>
  auto with_engine(Entry& entry, const Work& work) {
    const Lease lease(*this, entry);
    return work(lease.engine());
  }

  NamedArrays evaluate(Entry& entry, const NamedArrays& inputs) {
    return with_engine(entry, [&](Engine& engine) { return engine.evaluate(inputs); });
  }

 private:
  using Entries = std::list<std::shared_ptr<Entry>>;

  /// Both lists have the least recently used first.
  struct Ranking {
    std::vector<Entries::iterator> current;  // the latest of each site
    std::vector<Entries::iterator> spare;    // the rest
  };

  template <class Key>
  struct Keyed : Entry {
    explicit Keyed(Key value) : key(std::move(value)) {}
    Key key;
  };

  /// The slot of one of the threads that run concurrently.
  struct Caller {
    std::shared_ptr<runtime::Workspace> workspace = std::make_shared<runtime::Workspace>();
    std::size_t arena_bytes = 0;
    std::size_t port_bytes = 0;  // of its latest run
    std::atomic<bool> is_running = false;
    Mutex running;  // held during a run, so that other callers can wait on it

    /// Frees the arena, unless it is in use.
    void release();
  };

  class Lease {
   public:
    Lease(PlanCache& cache, Entry& entry);
    Engine& engine() const { return engine_->value(); }

   private:
    struct Leave {
      void operator()(Caller* caller) const { caller->is_running = false; }
    };

    std::shared_ptr<std::optional<Engine>> engine_;
    std::unique_ptr<Caller, Leave> caller_;
    std::unique_lock<Mutex> running_;
  };

  std::shared_ptr<Entry> find_or_make(Site site, const std::function<bool(const Entry&)>& fits,
                                      const std::function<std::shared_ptr<Entry>()>& make);

  // All of these need `mutex_`.
  void insert(Site site, const std::shared_ptr<Entry>& entry);
  void evict(Entries::iterator position);
  Ranking rank_entries();
  void trim_spares(const Ranking& ranking);
  void trim_arenas(const Ranking& ranking);
  /// Frees what it can until `bytes` more fit, and returns whether they do. The arena of `user` stays.
  bool make_room(std::size_t bytes, const Caller* user = nullptr);
  /// Counts a run of `entry` by the caller in `place`, and returns its Engine. Null if it must wait.
  std::shared_ptr<std::optional<Engine>> admit(Entry& entry, std::size_t place);
  /// The first place that is free, which may be a new one.
  std::size_t free_place();
  std::size_t total_bytes() const;
  Caller* running_caller();

  std::size_t limit_;
  bool keeps_state_;
  std::size_t most_spares_;
  runtime::ConstantCache constants_;
  Mutex compiling_;
  Mutex mutex_;
  std::deque<Caller> callers_;
  Entries entries_;                                  // the most recently used first
  std::unordered_map<const void*, int> part_users_;  // how many entries hold each plan and constant
  std::size_t entry_bytes_ = 0;                      // with each of those counted once
};

}  // namespace plait::graph
