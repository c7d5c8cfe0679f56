#include "nn/onnx/network.hpp"

#include <map>

#include "base/fail.hpp"
#include "graph/front_end.hpp"

namespace plait::nn::onnx {
namespace {

constexpr int kFirstOpset = 6;
constexpr int kLastOpset = 26;

template <class Work>
auto naming(const std::filesystem::path& file, const Work& work) {
  return with_context([&] { return file.string(); }, work);
}

void check_operators(const Schedule& schedule) {
  std::map<std::string, const formats::onnx::Node*> first_uses;
  for (const Schedule::Step& step : schedule.steps) {
    const formats::onnx::Node& node = *step.node;
    if (node.domain.empty() && find_operator(node.op_type) != nullptr) continue;
    first_uses.emplace(node.domain.empty() ? node.op_type : node.domain + "." + node.op_type, &node);
  }
  if (first_uses.empty()) return;
  std::vector<std::string> entries;
  entries.reserve(first_uses.size());
  for (const auto& [name, node] : first_uses)
    entries.push_back(fmt::format("{} (node {:?})", name, label_of(*node)));
  fail("unsupported operator{}: {}; docs/operators.md lists the supported ones",
       entries.size() > 1 ? "s" : "", fmt::join(entries, ", "));
}

int standard_opset(const formats::onnx::Model& model) {
  const auto found = model.opsets.find("");
  if (found == model.opsets.end()) fail("the model declares no opset for the standard operators");
  if (found->second < kFirstOpset || found->second > kLastOpset) {
    fail("opset {} is not supported; convert the model to one from {} to {}", found->second, kFirstOpset,
         kLastOpset);
  }
  return static_cast<int>(found->second);
}

Port to_port(std::string_view kind, const formats::onnx::ValueInfo& info) {
  if (!info.unsupported_type.empty()) {
    fail("the {} {:?} is {}, which is not supported", kind, info.name, info.unsupported_type);
  }
  Port port{info.name, info.dtype.value_or(DType::float32), std::nullopt};
  if (info.shape) {
    port.shape.emplace();
    for (const auto& [size, symbol] : *info.shape) port.shape->push_back({size, symbol});
  }
  return port;
}

}  // namespace

Network::Network(const MappedFile& file)
    : model_(formats::onnx::read_model(file)),
      schedule_(naming(file.path(), [&] { return Schedule(model_.graph); })) {
  naming(file.path(), [&] {
    check_operators(schedule_);
    opset_ = standard_opset(model_);
    for (const auto& [info, slot] : schedule_.inputs) {
      inputs_.push_back(to_port("input", *info));
      if (!info->dtype) fail("the input {:?} has no declared type", info->name);
    }
    for (const auto& [info, slot] : schedule_.outputs) outputs_.push_back(to_port("output", *info));
    if (outputs_.empty()) fail("the graph has no outputs");
  });
}

NamedTensors Network::lower(Graph& graph, Program& program, const NamedTensors& inputs) const {
  for (const MappedFile& file : model_.files) file.check_unchanged();

  std::vector<Value> values(schedule_.slot_count);
  for (const auto& [tensor, slot] : schedule_.constants) values[slot].tensor = graph.constant(tensor->value);
  for (const auto& [info, slot] : schedule_.inputs) values[slot].tensor = inputs.at(info->name);
  for (const Schedule::Step& step : schedule_.steps) {
    with_context([&] { return describe(*step.node); }, [&] { lower(step, graph, program, values); });
  }

  NamedTensors outputs;
  for (const auto& [info, slot] : schedule_.outputs) {
    const Tensor& output = outputs[info->name] = values[slot].tensor;
    if (info->dtype && info->dtype != output.dtype()) {
      fail("the output {:?} is declared as {}, but the graph computes {}", info->name, *info->dtype,
           output.dtype());
    }
  }
  return outputs;
}

void Network::lower(const Schedule::Step& step, Graph& graph, Program& program,
                    std::vector<Value>& values) const {
  std::vector<const Value*> inputs;
  inputs.reserve(step.inputs.size());
  for (const std::optional<Slot>& slot : step.inputs) inputs.push_back(slot ? &values[*slot] : nullptr);
  Node node(*step.node, opset_, graph, std::move(inputs));

  const graph::Label label(graph, label_of(*step.node));
  const Results results = find_operator(step.node->op_type)->lower(node, program);
  node.check_all_read();

  for (std::size_t i = 0; i < step.outputs.size(); ++i) {
    if (!step.outputs[i]) continue;
    if (i >= results.values.size()) fail("its output {} ({:?}) is not supported", i, step.node->outputs[i]);
    values[*step.outputs[i]] = results.values[i];
  }
}

}  // namespace plait::nn::onnx
