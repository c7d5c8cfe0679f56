#pragma once

#include <cmath>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "graph/front_end.hpp"
#include "graph/plan_cache.hpp"
#include "plait/nn.hpp"

namespace plait::nn {

/// A node cannot be lowered until the elements of some tensor are known.
class NeedsValues : public Error {
 public:
  explicit NeedsValues(const std::string& message, std::set<std::string> inputs = {}, double work = HUGE_VAL)
      : Error(message), inputs_(std::move(inputs)), work_(work) {}

  /// The inputs of the Graph that would make the tensor known if they were constants. It is empty if the
  /// node must run between plans.
  const std::set<std::string>& inputs() const { return inputs_; }
  /// The flops and elements that it takes to compute the tensor from them.
  double work() const { return work_; }

 private:
  std::set<std::string> inputs_;
  double work_;
};

/// What compiles, keeps and runs the plans of one model.
struct Compiler {
  graph::PlanCache::Plan operator()(const Graph& graph, const Program& program) const {
    return plans->compile(graph, program, options);
  }

  Options options;
  graph::PlanCache* plans;
};

/// What is left of a run after its first plan. It takes the network's inputs and that plan's outputs, and
/// returns the network's outputs.
using Continuation =
    std::function<NamedArrays(const NamedArrays& inputs, const NamedArrays& results, const Compiler&)>;

/// A model's files, checked as far as they can be without the shapes of its inputs.
class Network {
 public:
  Network() = default;
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;
  virtual ~Network() = default;

  virtual const std::vector<Port>& inputs() const = 0;
  virtual const std::vector<Port>& outputs() const = 0;

  /// Appends the network to `program`. `inputs` must match the declared ones.
  virtual NamedTensors lower(Graph& graph, Program& program, const NamedTensors& inputs) const = 0;

  /// Like `lower`, but takes only as much of the network as one plan can hold, and declares the outputs of
  /// `graph`. Returns what runs the rest, or null.
  virtual Continuation lower_first_plan(Graph& graph, Program& program, const NamedTensors& inputs) const {
    declare_outputs(graph, lower(graph, program, inputs));
    return nullptr;
  }

  void declare_outputs(Graph& graph, const NamedTensors& results) const {
    for (const Port& port : outputs()) graph.output(port.name, results.at(port.name));
  }

  /// Whether `lower` refuses for want of weights.
  virtual bool lacks_weights() const { return false; }
  /// The network with random values for the missing weights, or null if none are missing.
  virtual std::unique_ptr<Network> with_random_weights() const { return nullptr; }
};

/// Refuses a name that none of `inputs` has.
const Port& find_input(const std::vector<Port>& inputs, const std::string& name);

/// Picks the importer by the content of `file`, and then by its extension.
std::unique_ptr<Network> open_network(const std::filesystem::path& file,
                                      const std::optional<std::filesystem::path>& weights);

}  // namespace plait::nn
