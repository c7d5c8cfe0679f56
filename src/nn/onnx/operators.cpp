#include "nn/onnx/operators.hpp"

#include <map>

namespace plait::nn::onnx {
namespace {

const std::map<std::string_view, Operator>& operators() {
  static const auto by_name = [] {
    std::map<std::string_view, Operator> table;
    for (const auto family :
         {activation_operators, arithmetic_operators, constant_operators, indexing_operators,
          normalization_operators, pooling_operators, product_operators, reduction_operators,
          reshaping_operators, resize_operators, slicing_operators}) {
      for (const Operator& op : family()) table.emplace(op.name, op);
    }
    return table;
  }();
  return by_name;
}

}  // namespace

const Operator* find_operator(std::string_view name) {
  const auto found = operators().find(name);
  return found != operators().end() ? &found->second : nullptr;
}

std::vector<std::string_view> operator_names() {
  std::vector<std::string_view> names;
  for (const auto& [name, op] : operators()) names.push_back(name);
  return names;
}

}  // namespace plait::nn::onnx
