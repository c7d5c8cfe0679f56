// The types and shapes of a network's outputs, from its operators. Not all of those can follow a symbol, so
// the network is built, though never compiled, for a few sizes of its inputs. An extent that stays the same
// is fixed, and one that keeps pace with an input's has its symbol.
#include <algorithm>
#include <array>

#include "base/fail.hpp"
#include "graph/budget.hpp"
#include "nn/network.hpp"

namespace plait::nn {
namespace {

/// The first open extent, and how much greater each further one is. Strided networks need multiples of 32,
/// and some need extents to be equal though their names differ.
constexpr std::array<std::array<std::int64_t, 2>, 4> kProbes = {{{2, 1}, {96, 32}, {1120, 32}, {64, 0}}};

struct Probe {
  /// By symbol. The key of an extent that has none is its axis.
  std::map<std::pair<std::string, std::size_t>, std::int64_t> extents;
  NamedTensors outputs;
};

/// Returns nothing if the network refuses these sizes, or is several plans.
std::optional<Probe> build_probe(const Network& network, std::int64_t first, std::int64_t step) {
  Probe probe;
  Graph graph;
  Program program;
  NamedTensors inputs;
  try {
    for (const Port& port : network.inputs()) {
      if (!port.shape) return std::nullopt;
      Shape shape;
      for (const auto& [size, symbol] : *port.shape) {
        const std::pair key(symbol, symbol.empty() ? shape.size() : 0);
        shape.push_back(
            size ? *size
                 : probe.extents.try_emplace(key, first + step * std::ssize(probe.extents)).first->second);
      }
      inputs[port.name] = graph.input(port.name, port.dtype, shape);
    }
    Guess guess{2};
    const Lowered lowered = network.lower(graph, program, inputs, guess);
    if (lowered.obstacle) return std::nullopt;
    probe.outputs = lowered.outputs;
    return probe;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

Dim infer_dim(const std::vector<Probe>& probes, const std::string& output, int axis) {
  const Probe& first = probes.front();
  const auto is_always = [&](const auto& extent_in) {
    return std::ranges::all_of(probes, [&](const Probe& probe) {
      const Tensor& tensor = probe.outputs.at(output);
      return std::ranges::count(open_axes(tensor), axis) == 0 && tensor.dim(axis) == extent_in(probe);
    });
  };
  if (probes.size() == 1 && !first.extents.empty()) return {};
  const std::int64_t extent = first.outputs.at(output).dim(axis);
  if (is_always([&](const Probe& /*probe*/) { return extent; })) return {extent, {}};
  for (const auto& entry : first.extents) {
    if (is_always([&](const Probe& probe) { return probe.extents.at(entry.first); }))
      return {{}, entry.first.first};
  }
  return {};
}

}  // namespace

std::vector<Port> infer_outputs(const Network& network, std::size_t max_memory) {
  std::vector<Port> ports = network.outputs();
  const auto is_fixed = [](const Port& port) { return !has_open_shape(port); };
  if (std::ranges::all_of(ports, is_fixed)) return ports;
  std::vector<Probe> probes;
  for (const auto [first, step] : kProbes) {
    const graph::Budget budget(max_memory);
    if (std::optional<Probe> probe = build_probe(network, first, step)) probes.push_back(std::move(*probe));
    if (std::ranges::all_of(network.inputs(), is_fixed)) break;
  }
  if (probes.empty()) return ports;

  for (Port& port : ports) {
    const Tensor& tensor = probes.front().outputs.at(port.name);
    port.dtype = tensor.dtype();
    if (std::ranges::any_of(
            probes, [&](const Probe& probe) { return probe.outputs.at(port.name).rank() != tensor.rank(); }))
      continue;
    if (!port.shape) port.shape.emplace(tensor.rank());
    if (std::ssize(*port.shape) != tensor.rank()) continue;
    for (int axis = 0; Dim & declared : *port.shape) {
      const Dim inferred = infer_dim(probes, port.name, axis++);
      if (!declared.size && (inferred.size || declared.symbol.empty())) declared = inferred;
    }
  }
  return ports;
}

}  // namespace plait::nn
