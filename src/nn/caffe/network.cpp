#include "nn/caffe/network.hpp"

#include <algorithm>

#include "base/name_map.hpp"
#include "graph/budget.hpp"
#include "nn/caffe/fillers.hpp"
#include "nn/caffe/inputs.hpp"
#include "nn/caffe/phase.hpp"
#include "nn/caffe/weights.hpp"

namespace plait::nn::caffe {
namespace {

/// What takes the place of weights that are missing.
enum class StandIn : std::uint8_t { nothing, zeros, random };

/// A net with its weights.
class Definition {
 public:
  Definition(formats::caffe::Net net, const std::optional<std::vector<formats::caffe::Layer>>& trained)
      : net_(std::move(net)), schedule_(net_), weights_(match_weights(schedule_.steps, trained)) {
    for (std::size_t i = 0; i < weights_.size(); ++i) {
      if (weights_[i].missing) unweighted_.push_back(schedule_.steps[i].layer->name);
    }
  }

  const Schedule& schedule() const { return schedule_; }
  bool lacks_weights() const { return !unweighted_.empty(); }

  std::string list_unweighted() const {
    constexpr std::size_t kMostListed = 5;
    const std::span listed(unweighted_.data(), std::min(unweighted_.size(), kMostListed));
    const std::size_t others = unweighted_.size() - listed.size();
    return fmt::format("layer{} {:?}{}", listed.size() > 1 ? "s" : "", fmt::join(listed, ", "),
                       others > 0 ? fmt::format(" and {} more", others) : "");
  }

  Lowered lower(Graph& graph, Program& program, const NamedTensors& inputs, StandIn stand_in) const {
    if (lacks_weights() && stand_in == StandIn::nothing) {
      fail("there are no weights for the {}; give the .caffemodel file too", list_unweighted());
    }
    const Layer::Invent by_filler = [&](const Shape& shape, const Fields& filler) {
      return fill(graph, shape, filler);
    };
    const Layer::Invent by_stand_in = [&](const Shape& shape, const Fields& /*filler*/) {
      if (stand_in == StandIn::zeros) {
        return graph.constant(Array::zeros(DType::float32, {})).broadcast_to(shape);
      }
      graph::Budget::spend(2 *
                           static_cast<double>(element_count(shape) * sizeof(float)));  // a plan packs a copy
      return graph.constant(random_blob(shape));
    };
    Blobs blobs;
    for (const auto& [name, tensor] : inputs) blobs.insert(name, {tensor});
    for (std::size_t i = 0; i < weights_.size(); ++i) {
      const ScheduledLayer& step = schedule_.steps[i];
      const Layer::Invent& invent = weights_[i].missing ? by_stand_in : by_filler;
      const std::optional<Obstacle> obstacle =
          with_context([&] { return describe(*step.layer); },
                       [&] { return lower(step, weights_[i].blobs, invent, graph, program, blobs); });
      if (obstacle) return {.obstacle = obstacle};
    }
    NamedTensors outputs;
    for (const std::string& name : schedule_.outputs) outputs[name] = blobs.find(name)->tensor;
    return {outputs};
  }

 private:
  struct Blob {
    Tensor tensor;
    PixelGrid grid{};
  };
  /// The Schedule has checked that each is made before it is read.
  using Blobs = NameMap<std::string_view, Blob>;

  /// A layer that works in place only gives the name a new meaning, so earlier readers keep the old one.
  static std::optional<Obstacle> lower(const ScheduledLayer& step, const std::vector<Array>& weights,
                                       const Layer::Invent& invent, Graph& graph, Program& program,
                                       Blobs& blobs) {
    std::vector<Tensor> bottoms;
    std::vector<PixelGrid> grids;
    for (const std::string& name : step.bottoms) {
      const Blob& blob = *blobs.find(name);
      bottoms.push_back(blob.tensor);
      grids.push_back(blob.grid);
    }
    const Fields fields = open_fields(step);
    Layer layer(graph, fields.block(step.type->block), is_set_to_train(fields), std::move(bottoms),
                std::move(grids), step.tops.size(), weights, invent);

    const graph::Label label(graph, step.layer->name);
    const auto [tops, obstacle] = step.type->lower(layer, program);
    if (obstacle) return obstacle;
    layer.params().ignore({"engine", "weight_filler", "bias_filler", "filler", "scale_filler"});
    fields.check_all_read();
    layer.check_all_read();
    if (tops.size() != step.tops.size()) fail("it makes {} top(s), not {}", tops.size(), step.tops.size());
    const PixelGrid grid = step.bottoms.empty() ? PixelGrid() : layer.grid();
    for (std::size_t i = 0; i < tops.size(); ++i) *blobs.insert(step.tops[i], {}).first = {tops[i], grid};
    graph::Budget::check_size(graph);
    return std::nullopt;
  }

  formats::caffe::Net net_;
  Schedule schedule_;
  std::vector<Weights> weights_;
  std::vector<std::string> unweighted_;
};

std::optional<Shape> declared_shape(const Port& port) {
  if (!port.shape) return std::nullopt;
  Shape shape;
  for (const Dim& dim : *port.shape) {
    if (!dim.size) return std::nullopt;
    shape.push_back(*dim.size);
  }
  return shape;
}

/// The outputs at the declared sizes, or none if those sizes do not determine them. This also finds faults
/// early.
NamedTensors rehearse(const Definition& definition) {
  Graph graph;
  Program program;
  NamedTensors inputs;
  for (const Port& port : definition.schedule().inputs) {
    const std::optional<Shape> shape = declared_shape(port);
    if (!shape) return {};
    inputs[port.name] = with_context([&] { return fmt::format("the input {:?}", port.name); },
                                     [&] { return graph.input(port.name, port.dtype, *shape); });
  }
  return definition.lower(graph, program, inputs, StandIn::zeros).outputs;
}

std::vector<Port> find_outputs(const Definition& definition) {
  const NamedTensors tops = rehearse(definition);
  std::vector<Port> outputs;
  for (const std::string& name : definition.schedule().outputs) {
    outputs.push_back(
        resizable_port(name, tops.empty() ? std::nullopt : std::optional(tops.at(name).shape())));
  }
  return outputs;
}

class Network final : public nn::Network {
 public:
  Network(std::shared_ptr<const Definition> definition, StandIn stand_in)
      : definition_(std::move(definition)), stand_in_(stand_in), outputs_(find_outputs(*definition_)) {}

  const std::vector<Port>& inputs() const override { return definition_->schedule().inputs; }
  const std::vector<Port>& outputs() const override { return outputs_; }

  bool lacks_weights() const override {
    return definition_->lacks_weights() && stand_in_ == StandIn::nothing;
  }

  std::unique_ptr<nn::Network> with_random_weights() const override {
    return lacks_weights() ? std::make_unique<Network>(definition_, StandIn::random) : nullptr;
  }

  Lowered lower(Graph& graph, Program& program, const NamedTensors& inputs, Guess& /*guess*/) const override {
    return definition_->lower(graph, program, inputs, stand_in_);
  }

 private:
  std::shared_ptr<const Definition> definition_;
  StandIn stand_in_;
  std::vector<Port> outputs_;
};

}  // namespace

std::unique_ptr<nn::Network> open(const MappedFile& file, const std::optional<MappedFile>& weights) {
  formats::caffe::Net net = formats::caffe::read_net(file);
  std::optional<std::vector<formats::caffe::Layer>> trained;
  if (weights) trained = formats::caffe::read_weights(*weights);

  const auto build = [&] {
    const auto definition = std::make_shared<const Definition>(std::move(net), trained);
    if (weights && definition->lacks_weights()) {
      fail(
          "{} has no weights for the {}; they are matched by name, so it may be cut off or for another net. "
          "Weights that a script would set after loading go in the layer's `blobs`, in the prototxt",
          weights->path().string(), definition->list_unweighted());
    }
    return std::make_unique<Network>(definition, StandIn::nothing);
  };
  return with_context([&] { return file.path().string(); }, build);
}

}  // namespace plait::nn::caffe
