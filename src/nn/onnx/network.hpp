#pragma once

#include <string>
#include <vector>

#include "formats/onnx/onnx.hpp"
#include "nn/network.hpp"
#include "nn/onnx/host.hpp"

namespace plait::nn::onnx {

/// An ONNX file, checked as far as it can be without the shapes of its inputs.
class Network final : public nn::Network {
 public:
  /// Refusals name the `file`.
  Network(std::string file, formats::onnx::Model model);

  const std::vector<Port>& inputs() const override { return inputs_; }
  const std::vector<Port>& outputs() const override { return outputs_; }

  const std::vector<std::string>& strings() const override { return model_.strings; }
  Metadata metadata() const override;
  std::vector<Port> overridable_inputs() const override;
  std::unique_ptr<nn::Network> with_inputs(const std::vector<std::string>& initializers) const override;

  bool follows_lengths() const override { return true; }
  bool extends(std::size_t input) const override { return is_extended_[input]; }

  Lowered lower(Graph& graph, Program& program, const NamedTensors& inputs, Guess& guess) const override;
  Lowered lower_first_plan(Graph& graph, Program& program, const NamedTensors& inputs) const override;

 private:
  void enter(Scope& scope, const NamedTensors& inputs) const;
  NamedTensors outputs_in(Scope& scope) const;
  /// Runs the steps whose results `scope` lacks.
  Continuation continuation_for(Scope& scope) const;
  NamedArrays finish(const Host::NodeList& steps, const NamedArrays& inputs, SlotValues slots,
                     const Compiler& compiler) const;

  std::string file_;
  formats::onnx::Model model_;
  Schedule schedule_;
  mutable Host host_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::vector<bool> is_extended_;  // of each input
};

}  // namespace plait::nn::onnx
