// Compiling a network for the calls that it meets, and running its plans.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <set>

#include "base/fail.hpp"
#include "nn/signature.hpp"
#include "runtime/executor.hpp"

namespace plait::nn {

/// For each input that a StatefulModel keeps, by its position: the output that is its next value.
using Carries = std::map<std::size_t, std::string>;

/// A network, compiled for the calls that its Signature admits. The plan is null if it was to update caches,
/// and cannot.
struct NetworkPlan : graph::PlanCache::Entry {
  explicit NetworkPlan(Signature admitted) : signature(std::move(admitted)) {}

  /// What the plan writes to a cache.
  struct Update {
    std::size_t input;
    /// The input of the plan that gets it: the cache's own, if it only adds to that and there is room.
    std::size_t port;
    graph::Extents extents;
  };

  Signature signature;
  /// Of each of the plan's outputs, unless the data decide them.
  std::vector<std::optional<graph::Extents>> output_extents;
  std::vector<Update> updates;
  std::optional<std::int64_t> guessed_capacity;
  Continuation continuation;  ///< Null if the plan is the whole network.
};

class Runner {
 public:
  Runner(std::string file, std::unique_ptr<Network> network, const Options& options);

  const std::string& file() const { return file_; }
  const Network& network() const { return *network_; }
  const Options& options() const { return compiler_.options; }

  template <class Work>
  auto naming_file(const Work& work) const {
    return with_context([&] { return file_; }, work);
  }

  NamedArrays run(const NamedArrays& inputs);
  Engine engine_for(const NamedArrays& inputs);
  NamedTensors append(Graph& graph, Program& program, const NamedTensors& inputs) const;

  // ---- For a StatefulModel. Once there is a plan, these allocate nothing but the results.

  /// The one copy of `carries`, which lasts as long as this.
  const Carries& intern(const Carries& carries);
  /// `carries` is interned, or null.
  std::shared_ptr<NetworkPlan> plan_for(Arguments arguments, SymbolValues& values, const Carries* carries);
  /// `ports` has an entry for each input and output of the plan, and those of the caches are set.
  NamedArrays run(NetworkPlan& plan, Arguments arguments, SymbolValues& values,
                  std::span<runtime::PortMemory> ports);

  /// Calls `attempt` again, with a greater Guess, for as long as the data pass the capacity.
  template <class Attempt>
  NamedArrays with_enough_capacity(const Attempt& attempt) {
    for (;;) {
      try {
        return attempt();
      } catch (const CapacityError& error) {
        raise_guess(error.needed());
      }
    }
  }

 private:
  class Attempt;
  enum class Goal : std::uint8_t { run, engine };

  std::vector<Argument> arguments_in(const NamedArrays& inputs) const;
  std::shared_ptr<NetworkPlan> compile(Arguments arguments, Goal goal, const Carries* carries);
  void raise_guess(std::int64_t needed);

  std::string file_;
  std::unique_ptr<Network> network_;
  graph::PlanCache plans_;
  Compiler compiler_;
  bool stops_at_lengths_;
  std::atomic<std::int64_t> guess_;
  std::atomic<int> exact_plans_ = 0;  // made because a plan with lengths was refused
  Mutex mutex_;
  std::set<Carries> carries_;
};

}  // namespace plait::nn
