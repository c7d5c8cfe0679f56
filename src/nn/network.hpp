#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/mapped_file.hpp"
#include "graph/front_end.hpp"
#include "graph/plan_cache.hpp"
#include "plait/nn.hpp"

namespace plait::nn {

/// Why a network cannot be one plan as it stands.
struct Obstacle {
  std::string message;
  /// The inputs of the Graph that would remove it if they were constants.
  std::set<std::string> inputs{};
  /// Whether their values are few enough to be part of a plan's key.
  bool suits_key = false;
  /// The symbols that would remove it if they were numbers.
  std::set<std::size_t> symbols{};
};

/// The capacity for lengths that the data decide and nothing bounds, such as that of speech.
struct Guess {
  std::int64_t capacity;
  bool is_used = false;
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

/// What has come of appending a network to a program.
struct Lowered {
  NamedTensors outputs{};
  /// If this is set, the Graph and the Program are of no more use.
  std::optional<Obstacle> obstacle{};
  /// If this is set, the Graph's outputs have been declared, and are what it needs.
  Continuation continuation{};
};

/// A model's files, checked as far as they can be without the shapes of its inputs.
class Network {
 public:
  Network() = default;
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;
  virtual ~Network() = default;

  virtual const std::vector<Port>& inputs() const = 0;
  virtual const std::vector<Port>& outputs() const = 0;

  // These are as in Model.
  virtual const std::vector<std::string>& strings() const;
  virtual Metadata metadata() const { return {}; }
  virtual std::vector<Port> overridable_inputs() const { return {}; }
  virtual std::unique_ptr<Network> with_inputs(const std::vector<std::string>& initializers) const;

  /// Whether `lower` takes tensors with lengths.
  virtual bool follows_lengths() const { return false; }
  /// Whether the network adds to the end of an input, as to a cache of keys.
  virtual bool extends(std::size_t /*input*/) const { return false; }

  /// Appends the network to `program`. `inputs` must match the declared ones.
  virtual Lowered lower(Graph& graph, Program& program, const NamedTensors& inputs, Guess& guess) const = 0;
  /// Like `lower`, but with no lengths, and only as far as one plan can hold the network.
  virtual Lowered lower_first_plan(Graph& graph, Program& program, const NamedTensors& inputs) const {
    Guess none{0};
    return lower(graph, program, inputs, none);
  }

  /// Whether `lower` refuses for want of weights.
  virtual bool lacks_weights() const { return false; }
  /// The network with random values for the missing weights, or null if none are missing.
  virtual std::unique_ptr<Network> with_random_weights() const { return nullptr; }
};

bool has_open_shape(const Port& port);

/// As in Model.
std::vector<Port> infer_outputs(const Network& network, std::size_t max_memory);

/// Refuses a name that none of `inputs` has.
const Port& find_input(const std::vector<Port>& inputs, const std::string& name);

/// Refuses a value for the input `port` unless it has the declared type and shape.
void check_input(const Port& port, DType dtype, const Shape& shape);
[[noreturn]] void refuse_missing(const Port& input);

/// Picks the importer by the content of `file`, and then by its extension.
std::unique_ptr<Network> open_network(const MappedFile& file,
                                      const std::optional<std::filesystem::path>& weights);

}  // namespace plait::nn
