#include "ops/elementwise.hpp"

#include "base/fail.hpp"
#include "base/shape.hpp"

namespace plait::ops {
namespace {

constexpr std::array<int, 3> kInOrder = {0, 1, 2};

template <class Renumber>
void append_renumbered(std::vector<Elementwise::Node>& nodes, const Elementwise& source, Renumber renumber) {
  for (Elementwise::Node node : source.nodes()) {
    for (int i = 0; i < arity(node.function); ++i) node.arguments[i] = renumber(node.arguments[i]);
    nodes.push_back(node);
  }
}

}  // namespace

Elementwise::Elementwise(int operand_count, std::vector<Node> nodes)
    : operand_count_(operand_count), nodes_(std::move(nodes)) {}

Elementwise::Elementwise(Function function, DType dtype)
    : Elementwise(arity(function), {{function, dtype, kInOrder}}) {}

std::optional<Function> Elementwise::sole_function() const {
  if (nodes_.size() != 1 || nodes_[0].arguments != kInOrder || arity(nodes_[0].function) != operand_count_)
    return std::nullopt;
  return nodes_[0].function;
}

Elementwise Elementwise::substitute(int slot, const Elementwise& inner) const {
  const int operands = operand_count_ - 1 + inner.operand_count_;
  const int inner_nodes = static_cast<int>(inner.nodes_.size());
  std::vector<Node> nodes;
  append_renumbered(nodes, inner, [&](int value) {
    return value < inner.operand_count_ ? slot + value : operands + value - inner.operand_count_;
  });
  append_renumbered(nodes, *this, [&](int value) {
    if (value < slot) return value;
    if (value == slot) return operands + inner_nodes - 1;
    return value + inner.operand_count_ - 1 + (value < operand_count_ ? 0 : inner_nodes);
  });
  return {operands, std::move(nodes)};
}

Elementwise Elementwise::drop_duplicate(int slot, int twin) const {
  std::vector<Node> nodes;
  append_renumbered(nodes, *this,
                    [&](int value) { return value == slot ? twin : value - (value > slot ? 1 : 0); });
  return {operand_count_ - 1, std::move(nodes)};
}

std::string Elementwise::name() const {
  return std::string(sole_function() ? to_string(nodes_[0].function) : "elementwise");
}

// Only a cast chooses its type. The others follow from the operands.
Fields Elementwise::fields() const {
  if (sole_function() == Function::cast) return {{"dtype", nodes_[0].dtype}};
  if (sole_function()) return {};
  Fields nodes;
  for (const auto& [function, dtype, arguments] : nodes_) {
    Fields node = {{"", function}};
    for (const int argument : std::span(arguments).first(arity(function))) node.emplace_back("", argument);
    if (function == Function::cast) node.emplace_back("", dtype);
    nodes.emplace_back("", node);
  }
  return {{"operands", operand_count_}, {"nodes", nodes}};
}

std::vector<Type> Elementwise::infer(Types operands) const {
  expect_operands(name(), operands, operand_count_);
  if (nodes_.empty() || value_count() > kMaxValues) fail("an expression cannot have {} nodes", nodes_.size());
  std::vector<DType> dtypes;
  for (const Type& operand : operands) {
    if (operand.shape != operands[0].shape) {
      fail("{} needs operands of one shape, not {} and {}", name(), operands[0].shape, operand.shape);
    }
    dtypes.push_back(operand.dtype);
  }
  for (const Node& node : nodes_) {
    std::vector<DType> arguments(arity(node.function));
    for (std::size_t i = 0; i < arguments.size(); ++i) arguments[i] = dtypes.at(node.arguments[i]);
    if (node.function != Function::cast && result_dtype(node.function, arguments) != node.dtype) {
      fail("{} of {} does not give {}", to_string(node.function), arguments.back(), node.dtype);
    }
    dtypes.push_back(node.dtype);
  }
  return {{dtypes.back(), operands[0].shape}};
}

double Elementwise::flops(Types operands) const {
  return static_cast<double>(element_count(operands[0].shape)) * static_cast<double>(nodes_.size());
}

bool Elementwise::can_fail() const {
  return std::ranges::any_of(nodes_, [](const Node& node) {
    using enum Function;
    return !is_float(node.dtype) &&
           (node.function == div || node.function == rem || node.function == position);
  });
}

void Elementwise::evaluate(Views operands, Views results) const {
  // A run of elements at a time, since constant folding brings whole weight tensors here.
  constexpr std::int64_t kRun = 64;
  std::array<std::array<std::byte, kRun * sizeof(double)>, kMaxValues> values;
  std::array<DType, kMaxValues> dtypes{};
  for (int i = 0; i < value_count(); ++i) {
    dtypes[i] = i < operand_count_ ? operands[i].dtype : nodes_[i - operand_count_].dtype;
  }

  const Shape& shape = results[0].layout->shape;
  const int axis = static_cast<int>(std::ranges::max_element(shape) - shape.begin());
  const std::int64_t length = shape.empty() ? 1 : shape[axis];
  const auto stride = [&](const HostView& view) { return shape.empty() ? 1 : view.layout->strides[axis]; };

  for_each_line(shape, axis, [&](Index index) {
    const auto address = [&](const HostView& view) {
      return view.data + view.layout->at(index) * size_of(view.dtype);
    };
    for (; index[axis] < length; index[axis] += kRun) {
      const std::int64_t count = std::min(kRun, length - index[axis]);
      int value = 0;
      for (const HostView& operand : operands) {
        copy_line(size_of(operand.dtype), address(operand), stride(operand), values[value++].data(), 1,
                  count);
      }
      for (const Node& node : nodes_) {
        const auto [a, b, c] = node.arguments;
        const std::array<const void*, 3> arguments = {values[a].data(), values[b].data(), values[c].data()};
        const DType last = dtypes[node.arguments[arity(node.function) - 1]];
        element_loop(node.function, last, node.dtype)(values[value++].data(), arguments.data(), count);
      }
      copy_line(size_of(results[0].dtype), values[value - 1].data(), 1, address(results[0]),
                stride(results[0]), count);
    }
  });
}

}  // namespace plait::ops
