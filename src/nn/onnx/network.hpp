#pragma once

#include <filesystem>
#include <vector>

#include "formats/onnx.hpp"
#include "nn/network.hpp"
#include "nn/onnx/operators.hpp"
#include "nn/onnx/schedule.hpp"

namespace plait::nn::onnx {

/// An ONNX file, checked as far as it can be without the shapes of its inputs.
class Network final : public nn::Network {
 public:
  explicit Network(const MappedFile& file);

  const std::vector<Port>& inputs() const override { return inputs_; }
  const std::vector<Port>& outputs() const override { return outputs_; }

  /// Throws NeedsValues if a shape depends on the elements of an input of `graph`.
  NamedTensors lower(Graph& graph, Program& program, const NamedTensors& inputs) const override;

 private:
  void lower(const Schedule::Step& step, Graph& graph, Program& program, std::vector<Value>& values) const;

  formats::onnx::Model model_;
  Schedule schedule_;
  int opset_ = 0;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
};

}  // namespace plait::nn::onnx
