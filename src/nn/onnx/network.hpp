#pragma once

#include <filesystem>
#include <vector>

#include "formats/onnx/onnx.hpp"
#include "nn/network.hpp"
#include "nn/onnx/host.hpp"

namespace plait::nn::onnx {

/// An ONNX file, checked as far as it can be without the shapes of its inputs.
class Network final : public nn::Network {
 public:
  explicit Network(const MappedFile& file);

  const std::vector<Port>& inputs() const override { return inputs_; }
  const std::vector<Port>& outputs() const override { return outputs_; }

  /// Throws NeedsValues if a shape depends on the elements of an input of `graph`.
  NamedTensors lower(Graph& graph, Program& program, const NamedTensors& inputs) const override;
  Continuation lower_first_plan(Graph& graph, Program& program, const NamedTensors& inputs) const override;

 private:
  Scope begin(Graph& graph, const NamedTensors& inputs, Scope::Purpose purpose) const;
  NamedTensors outputs_in(Scope& scope) const;
  /// Runs the steps whose results `scope` lacks.
  Continuation continuation_for(Scope& scope) const;
  NamedArrays finish(const Host::NodeList& steps, const NamedArrays& inputs, SlotValues slots,
                     const Compiler& compiler) const;

  formats::onnx::Model model_;
  Schedule schedule_;
  mutable Host host_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
};

}  // namespace plait::nn::onnx
