#include "nn/onnx/operators/operators.hpp"

#include <algorithm>
#include <unordered_map>

#include "base/fail.hpp"

namespace plait::nn::onnx {
namespace {

struct Family {
  std::string_view file;
  Operators operators;
};

const std::vector<Family>& families() {
  static const std::vector<Family> all = {
      {"activations", activation_operators()},
      {"arithmetic", arithmetic_operators()},
      {"attention", attention_operators()},
      {"constants", constant_operators()},
      {"control", control_operators()},
      {"indexing", indexing_operators()},
      {"normalization", normalization_operators()},
      {"pooling", pooling_operators()},
      {"products", product_operators()},
      {"quantization", quantization_operators()},
      {"recurrent", recurrent_operators()},
      {"reductions", reduction_operators()},
      {"reshaping", reshaping_operators()},
      {"resize", resize_operators()},
      {"sampling", sampling_operators()},
      {"selection", selection_operators()},
      {"sequences", sequence_operators()},
      {"signal", signal_operators()},
      {"slicing", slicing_operators()},
      {"streaming", streaming_operators()},
      {"ml/linear", linear_model_operators()},
      {"ml/preprocessing", preprocessing_operators()},
      {"ml/trees", tree_operators()},
  };
  return all;
}

}  // namespace

Operators all_open(Operators operators) {
  for (Operator& op : operators) op.lengths = kOpen;
  return operators;
}

const Operator* find_operator(std::string_view name) {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, const Operator*> table;
    for (const Family& family : families()) {
      for (const Operator& op : family.operators) table.emplace(op.name, &op);
    }
    return table;
  }();
  const auto found = by_name.find(name);
  return found != by_name.end() ? found->second : nullptr;
}

std::string operator_table() {
  constexpr std::string_view kMicrosoft = "com.microsoft.";
  std::string table =
      "| family, in src/nn/onnx | standard operators | com.microsoft |\n| --- | --- | --- |\n";
  for (const auto& [file, operators] : families()) {
    std::array<std::string, 2> columns;
    for (const Operator& op : operators) {
      const bool is_standard = !op.name.starts_with(kMicrosoft);
      columns.at(is_standard ? 0 : 1) += fmt::format("`{}` ", op.name.substr(op.name.rfind('.') + 1));
    }
    table += fmt::format("| {} | {}| {}|\n", file, columns[0], columns[1]);
  }
  return table;
}

}  // namespace plait::nn::onnx
