// The processes of a job, and how they fail together.
//
// A rank that throws cannot know what the others are waiting for. So each collective call begins with the
// same check of whether any rank has failed, and that check is the only call that a failed rank makes.
#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ranks/transport.hpp"

namespace plait {

/// `together` is collective. So are the functions after it, which must be called inside it.
class Ranks {
 public:
  explicit Ranks(std::unique_ptr<Transport> transport) : transport_(std::move(transport)) {}

  int rank() const { return transport_->rank(); }
  int size() const { return transport_->size(); }
  Transport& transport() const { return *transport_; }
  bool is_in_step() const { return state_ != State::broken; }

  /// Calls `work`. If that throws on any rank, this throws on all, with the error of the lowest rank that
  /// failed. Calls may be nested, and threads take turns.
  void together(const std::function<void()>& work);

  void all_reduce(std::span<double> values, Combine combine);
  double sum(double own) { return reduced(own, Combine::sum); }
  double max(double own) { return reduced(own, Combine::max); }
  std::int64_t count(std::int64_t own) { return static_cast<std::int64_t>(sum(static_cast<double>(own))); }
  bool any(bool own) { return max(own ? 1 : 0) > 0; }

  /// Returns every rank's value, in the order of the ranks.
  template <class T>
  std::vector<T> all_gather(const T& own) {
    std::vector<T> all(size());
    check();
    transport_->all_gather(std::as_bytes(std::span(&own, 1)), reinterpret_cast<std::byte*>(all.data()));
    return all;
  }

  /// Makes a vector or a string what it is on the rank `from`.
  template <class List>
  void broadcast(List& list, int from) {
    list.resize(all_gather(list.size())[from]);
    check();
    transport_->broadcast(std::as_writable_bytes(std::span(list)), from);
  }

  /// Sends a list to each rank. Returns those that were sent here, joined in the order of their senders.
  template <class T>
  std::vector<T> deliver(const std::vector<std::vector<T>>& lists) {
    std::vector<std::span<const std::byte>> outgoing;
    outgoing.reserve(lists.size());
    for (const std::vector<T>& list : lists) outgoing.push_back(std::as_bytes(std::span(list)));
    std::vector<T> incoming;
    deliver(outgoing, [&](std::size_t bytes) {
      incoming.resize(bytes / sizeof(T));
      return reinterpret_cast<std::byte*>(incoming.data());
    });
    return incoming;
  }
  void deliver(std::span<const std::span<const std::byte>> outgoing,
               const std::function<std::byte*(std::size_t bytes)>& make_room);

  /// Refuses to go on unless `text` is the same on all ranks. `what` names it.
  void expect_same(std::string_view what, std::string_view text);
  /// Returns a name for an object that the ranks make together, such as "Solver 3". A call that finds it the
  /// same on all ranks knows that each holds a share of that one object.
  std::string name_new(std::string_view kind);

  // ---- For compiled programs, which cannot afford a separate check, and so add it to their reductions.

  /// Calls `program`, which may use the Transport. If it throws on this rank alone, the ranks are out of step
  /// for good.
  void run(const std::function<void()>& program);
  /// This allocates nothing if `values` has capacity for one more element.
  void all_reduce_in_run(std::vector<double>& values, Combine combine);
  /// Calls `work` on this rank alone. What it throws ends the run on all, at their next reduction.
  template <class Work>
  void aside(const Work& work) {
    const State outer = std::exchange(state_, State::aside);
    try {
      if (!failure_) work();
    } catch (...) {
      failure_ = std::current_exception();
    }
    state_ = outer;
  }

  /// What the runs of this rank have done.
  struct Traffic {
    std::int64_t reductions = 0;
    std::int64_t messages = 0;
    std::int64_t bytes = 0;
  } traffic;

 private:
  enum class State : std::uint8_t {
    in_step,
    running,
    aside,
    settled,  ///< All ranks are throwing the same failure.
    broken,
  };

  void check();
  [[noreturn]] void settle();
  double reduced(double own, Combine combine);

  std::unique_ptr<Transport> transport_;
  std::recursive_mutex mutex_;
  State state_ = State::in_step;
  std::exception_ptr failure_;
  std::int64_t named_ = 0;
};

}  // namespace plait
