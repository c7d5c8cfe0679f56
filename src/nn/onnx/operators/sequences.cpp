// Sequences, and optionals that are not empty. Both exist only while a graph is built: a sequence is a list
// of tensors, and an optional is its content.
#include <algorithm>
#include <utility>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "base/limits.hpp"
#include "graph/budget.hpp"
#include "nn/layers.hpp"
#include "nn/onnx/operators/operators.hpp"

namespace plait::nn::onnx {
namespace {

/// The position that input `index` names in `items`, up to `last`, which is also the default.
std::int64_t read_position(Node& node, std::size_t index, const std::vector<Tensor>& items,
                           std::int64_t last) {
  const std::int64_t given = node.has_input(index) ? node.whole_number(index) : last;
  const std::int64_t position = given < 0 ? given + std::ssize(items) : given;
  if (position < 0 || position > last)
    fail("position {} is out of range for a sequence of {}", given, items.size());
  return position;
}

GraphValue empty(Node& node, Program& /*program*/) {
  node.ignore("dtype");
  return GraphValue::list({});
}

GraphValue construct(Node& node, Program& /*program*/) { return GraphValue::list(node.all_inputs()); }

GraphValue insert(Node& node, Program& /*program*/) {
  std::vector<Tensor> items = node.sequence(0);
  if (!items.empty() && items[0].dtype() != node.input(1).dtype())
    fail("a sequence of {} cannot take a tensor of {}", items[0].dtype(), node.input(1).dtype());
  items.insert(items.begin() + read_position(node, 2, items, std::ssize(items)), node.input(1));
  return GraphValue::list(std::move(items));
}

GraphValue erase(Node& node, Program& /*program*/) {
  std::vector<Tensor> items = node.sequence(0);
  items.erase(items.begin() + read_position(node, 1, items, std::ssize(items) - 1));
  return GraphValue::list(std::move(items));
}

Tensor at(Node& node, Program& /*program*/) {
  const std::vector<Tensor>& items = node.sequence(0);
  node.input(1);
  return items[read_position(node, 1, items, std::ssize(items) - 1)];
}

Tensor length(Node& node, Program& /*program*/) {
  return filled(node.graph(), DType::int64, {}, static_cast<double>(node.sequence(0).size()));
}

Tensor concat_from_sequence(Node& node, Program& /*program*/) {
  std::vector<Tensor> items = node.sequence(0);
  if (items.empty()) fail("the sequence is empty");
  const bool stacks = node.flag("new_axis");
  const int axis = normalize_axis(node.get<std::int64_t>("axis"), items[0].rank() + (stacks ? 1 : 0));
  for (Tensor& item : items) {
    if (stacks)
      item =
          item.reshape(splice(item.shape(), std::min(axis, item.rank()), std::min(axis, item.rank()), {1}));
  }
  return concat(items, axis);
}

void check_parts(Node& node, std::int64_t count) {
  if (count > limits::kSequence / node.copies()) {
    fail("a sequence of {} is past the limit of {}{}", count, limits::kSequence,
         node.copies() > 1 ? fmt::format(", which the {} items of a SequenceMap share", node.copies()) : "");
  }
}

Results split_to_sequence(Node& node, Program& /*program*/) {
  const Tensor x = node.input(0);
  const int axis = normalize_axis(node.integer("axis", 0), x.rank());
  const std::int64_t extent = x.dim(axis);
  const bool drops_axis = !node.flag("keepdims", true) && !node.has_input(1);
  Shape sizes = {1};
  if (node.has_input(1)) {
    check_parts(node, node.input(1).size());
    const std::optional<Array> known = graph::work_out_if_light(node.input(1));
    if (!known) return node.leave_to_host("the size of its result depends on the data");
    sizes = to_vector<std::int64_t>(*known);
  }
  if (!node.has_input(1) || node.input(1).rank() == 0) {
    const std::int64_t size = sizes[0];
    if (size < 1) fail("the parts must have a length of at least 1, not {}", size);
    check_parts(node, extent / size);
    sizes.assign(extent / size, size);
    if (extent % size != 0) sizes.push_back(extent % size);
  }
  std::vector<Tensor> parts = cut(x, axis, sizes);
  for (Tensor& part : parts) {
    if (drops_axis) part = part.reshape(splice(x.shape(), axis, axis + 1, {}));
  }
  return GraphValue::list(std::move(parts));
}

/// While this object exists, steps count as being lowered `count` times as often.
class Copies {
 public:
  Copies(Node& node, std::int64_t count)
      : copies_(&node.copies()), outer_(std::exchange(*copies_, *copies_ * count)) {}
  Copies(const Copies&) = delete;
  Copies& operator=(const Copies&) = delete;
  ~Copies() { *copies_ = outer_; }

 private:
  std::int64_t* copies_;
  std::int64_t outer_;
};

/// The items may differ in shape, so each has a body of its own.
Results map_items(Node& node, Program& program) {
  const ScheduledGraph& body = node.subgraph("body");
  const std::size_t count = node.sequence(0).size();
  std::vector<std::vector<Tensor>> columns(body.outputs.size());
  for (std::size_t i = 0; i < node.input_count(); ++i) {
    const GraphValue& input = node.value(i);
    if (input.sequence && input.sequence->size() != count) fail("its sequences must have one length");
  }
  check_parts(node, static_cast<std::int64_t>(count));
  const Copies copies(node, static_cast<std::int64_t>(count));
  for (std::size_t item = 0; item < count; ++item) {
    std::vector<GraphValue> arguments;
    for (std::size_t i = 0; i < node.input_count(); ++i)
      // NOLINTNEXTLINE(performance-inefficient-vector-operation): a node has few inputs
      arguments.push_back({node.value(i).sequence ? node.sequence(i)[item] : node.input(i)});
    const auto [results, obstacle] = node.lower(body, program, arguments);
    if (obstacle) return *obstacle;
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (results[i].sequence) fail("its body's output {} is a sequence, but must be a tensor", i);
      columns[i].push_back(results[i].tensor);
    }
    graph::Budget::check_size(node.graph());
  }
  std::vector<GraphValue> outputs(columns.size());
  std::ranges::transform(columns, outputs.begin(), GraphValue::list);
  return outputs;
}

GraphValue content(Node& node, Program& /*program*/) {
  node.ignore("type");
  if (!node.has_input(0)) fail("an empty optional is not supported");
  return node.value(0);
}

Tensor has_element(Node& node, Program& /*program*/) {
  if (node.has_input(0)) node.value(0);
  return filled(node.graph(), DType::boolean, {}, node.has_input(0) ? 1 : 0);
}

}  // namespace

Operators sequence_operators() {
  return {
      {"ConcatFromSequence", concat_from_sequence},
      {"Optional", content},
      {"OptionalGetElement", content},
      {"OptionalHasElement", has_element},
      {"SequenceAt", at, kFixed, {1}},
      {"SequenceConstruct", construct},
      {"SequenceEmpty", empty},
      {"SequenceErase", erase, kFixed, {1}},
      {"SequenceInsert", insert, kFixed, {2}},
      {"SequenceLength", length},
      {"SequenceMap", map_items},
      {"SplitToSequence", split_to_sequence},
  };
}

}  // namespace plait::nn::onnx
