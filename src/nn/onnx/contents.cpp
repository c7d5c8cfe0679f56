#include "nn/onnx/contents.hpp"

#include <algorithm>
#include <array>

#include "base/element.hpp"
#include "base/fail.hpp"

namespace plait::nn::onnx {
namespace {

using formats::onnx::Text;

/// Their results are elements of their operands.
constexpr std::array<std::string_view, 17> kMovers = {"ArrayFeatureExtractor",
                                                      "Cast",
                                                      "Compress",
                                                      "Concat",
                                                      "Expand",
                                                      "Flatten",
                                                      "Gather",
                                                      "GatherElements",
                                                      "GatherND",
                                                      "Identity",
                                                      "Reshape",
                                                      "Slice",
                                                      "Split",
                                                      "Squeeze",
                                                      "Transpose",
                                                      "Unsqueeze",
                                                      "Where"};
constexpr std::array<std::string_view, 6> kReaders = {"CategoryMapper", "Equal", "LabelEncoder",
                                                      "OneHotEncoder",  "Shape", "Size"};

/// The first attribute of this kind whose name starts with `prefix`.
template <class Kind>
const Kind* attribute_of(const formats::onnx::Node& node, std::string_view prefix) {
  for (const formats::onnx::Attribute& attribute : node.attributes) {
    const Kind* value = std::get_if<Kind>(&attribute.value);
    if (value != nullptr && attribute.name.starts_with(prefix)) return value;
  }
  return nullptr;
}

/// Of the step's results, or only of the first if it is a classifier. `read` is null if it reads only
/// numbers.
Contents contents_of(const formats::onnx::Node& node, const Contents* read) {
  const std::string& op = node.op_type;
  const bool moves = std::ranges::count(kMovers, op) > 0;
  if (read != nullptr) {
    const auto* to = attribute_of<std::int64_t>(node, "to");
    const bool converts = op == "Cast" && (to == nullptr || *to != formats::onnx::kString);
    if (!read->keys.empty() && op != "Identity") fail("it reads maps, which can only be the model's outputs");
    if (converts || (!moves && std::ranges::count(kReaders, op) == 0))
      fail("it is not supported for strings");
    if (moves) return *read;
  }
  const auto* labels = attribute_of<Text>(node, "classlabels");
  if (op == "ZipMap") {
    const auto* numbers = attribute_of<Shape>(node, "classlabels");
    if (labels == nullptr && (numbers == nullptr || numbers->empty())) fail("it has no labels");
    return {labels != nullptr, labels != nullptr ? to_vector<std::int64_t>(labels->codes) : *numbers};
  }
  if (op == "CategoryMapper") return {read == nullptr};
  if (op == "Constant" || op == "LabelEncoder") return {attribute_of<Text>(node, "value") != nullptr};
  return {labels != nullptr};
}

// NOLINTBEGIN(misc-no-recursion): the reader limits the nesting of graphs
void follow_contents(ScheduledGraph& graph, std::map<Slot, Contents>& found) {
  for (const auto& [tensor, slot] : graph.constants) {
    if (tensor->storage == formats::onnx::Tensor::Storage::text) found[slot].is_text = true;
  }
  for (const auto& [info, slot] : graph.inputs) {
    if (info->is_text) found[slot].is_text = true;
  }
  for (ScheduledNode& step : graph.steps) {
    const Contents* read = nullptr;
    const auto note = [&](Slot slot) {
      if (const auto entry = found.find(slot); entry != found.end()) read = &entry->second;
    };
    std::ranges::for_each(step.reads, note);
    for (ScheduledGraph& inner : step.subgraphs) {
      follow_contents(inner, found);
      for (const auto& [info, slot] : inner.outputs) note(slot);
    }
    step.reads_text = read != nullptr;
    const Contents made =
        with_context([&] { return describe(*step.node); }, [&] { return contents_of(*step.node, read); });
    if (!made.is_text && made.keys.empty()) continue;
    for (std::size_t i = 0; i < step.outputs.size(); ++i) {
      if (const std::optional<Slot> slot = step.outputs[i]; slot && (i == 0 || read != nullptr))
        found[*slot] = made;
    }
  }
}
// NOLINTEND(misc-no-recursion)

}  // namespace

std::map<Slot, Contents> find_contents(Schedule& schedule) {
  std::map<Slot, Contents> found;
  follow_contents(schedule.main, found);
  return found;
}

}  // namespace plait::nn::onnx
