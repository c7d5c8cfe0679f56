#include "nn/caffe/schedule.hpp"

#include <algorithm>
#include <map>

#include "base/name_map.hpp"
#include "nn/caffe/inputs.hpp"
#include "nn/caffe/phase.hpp"

namespace plait::nn::caffe {
namespace {

namespace file = formats::caffe;
bool is_for_training(std::string_view type) {
  return type.ends_with("Data") || type.ends_with("Loss") || type == "Accuracy" || type == "HDF5Output" ||
         type == "DetectionEvaluate";
}

void check_types(const std::vector<ScheduledLayer>& steps) {
  std::map<std::string_view, const file::Layer*> first_uses;
  for (const ScheduledLayer& step : steps) {
    if (step.type == nullptr) first_uses.emplace(step.layer->type, step.layer);
  }
  if (first_uses.empty()) return;
  std::vector<std::string> entries;
  bool trains = false;
  for (const auto& [type, layer] : first_uses) {
    entries.push_back(fmt::format("{} (layer {:?})", type, layer->name));
    trains = trains || is_for_training(type);
  }
  fail("unsupported layer type{}: {}; {}", entries.size() > 1 ? "s" : "", fmt::join(entries, ", "),
       trains ? "this net is for training, so give its deploy prototxt, and then the weights"
              : "docs/caffe.md lists the supported ones");
}

[[noreturn]] void refuse_bottom(const file::Net& net, const ScheduledLayer& step, const std::string& bottom) {
  const auto makes_it = [&](const file::Layer& layer) {
    return &layer != step.layer &&
           std::ranges::count(Fields(layer.block).list<std::string>("top"), bottom) > 0;
  };
  const auto maker = std::ranges::find_if(net.layers, makes_it);
  if (maker == net.layers.end()) fail("its bottom {:?} is neither an input nor the top of a layer", bottom);
  if (&*maker < step.layer) {
    fail("its bottom {:?} comes from {}, which is not in the TEST phase; give the deploy prototxt", bottom,
         describe(*maker));
  }
  fail("its bottom {:?} is made only later, by {}; layers run in file order, and cannot form a cycle", bottom,
       describe(*maker));
}

/// Follows the names of blobs from layer to layer.
class Wiring {
 public:
  bool read(const std::string& blob) {
    std::optional<std::size_t>* position = unread_at_.find(blob);
    if (position != nullptr) position->reset();
    return position != nullptr;
  }

  void write(const std::string& blob, bool in_place) {
    const auto [position, is_new] = unread_at_.insert(blob, std::nullopt);
    if ((!is_new && !in_place) || position->has_value()) {
      fail("the blob {:?} is made twice; only a layer that reads it may write it again", blob);
    }
    *position = writes_++;
  }

  /// The blobs that no layer has read, in the order in which they were written.
  std::vector<std::string> unread() const {
    std::map<std::size_t, std::string> ordered;
    for (const auto& [blob, position] : unread_at_.entries()) {
      if (position) ordered[*position] = blob;
    }
    std::vector<std::string> blobs;
    blobs.reserve(ordered.size());
    for (const auto& [position, blob] : ordered) blobs.push_back(blob);
    return blobs;
  }

 private:
  /// Every blob that has been made, with the number of its last write unless that has been read.
  NameMap<std::string, std::optional<std::size_t>> unread_at_;
  std::size_t writes_ = 0;
};

std::vector<ScheduledLayer> steps_in(const Phase& phase, const file::Net& net) {
  std::vector<ScheduledLayer> steps;
  for (const file::Layer& layer : net.layers) {
    const auto add = [&] {
      const Fields fields(layer.block);
      if (!phase.includes(fields)) return;
      steps.push_back({&layer, find_layer_type(layer.type), fields.list<std::string>("bottom"),
                       fields.list<std::string>("top")});
    };
    with_context([&] { return describe(layer); }, add);
  }
  return steps;
}

}  // namespace

Schedule::Schedule(const file::Net& net) {
  if (net.layers.empty()) fail("there are no layers: the file is cut off, or is not a Caffe net");
  const Fields fields(net.block);
  const std::vector<ScheduledLayer> included = steps_in(Phase(fields.block("state")), net);
  check_types(included);
  inputs = read_net_inputs(fields);
  fields.ignore({"name", "force_backward", "debug_info", "engine", "mem_param"});
  fields.check_all_read();

  Wiring wiring;
  for (const Port& input : inputs) wiring.write(input.name, false);
  for (const ScheduledLayer& step : included) {
    const auto connect = [&] {
      for (const std::string& bottom : step.bottoms) {
        if (!wiring.read(bottom)) refuse_bottom(net, step, bottom);
      }
      std::vector<std::string> tops = step.tops;
      if (step.type->lower) {
        steps.push_back(step);
      } else {
        tops.clear();
        for (const Port& input : read_layer_inputs(step, included))
          tops.push_back(inputs.emplace_back(input).name);
      }
      for (const std::string& top : tops) wiring.write(top, std::ranges::count(step.bottoms, top) > 0);
    };
    with_context([&] { return describe(*step.layer); }, connect);
  }
  outputs = wiring.unread();
  if (!outputs.empty()) return;
  if (steps.empty() || steps.back().type->name != "Silence") fail("the net has no outputs in the TEST phase");
  fail("the net has no outputs; remove {}, and its bottoms become the outputs",
       describe(*steps.back().layer));
}

Fields open_fields(const ScheduledLayer& step) {
  Fields fields(step.layer->block);
  fields.ignore({"name", "type", "bottom", "top", "include", "exclude", "param"});
  // These matter only to training. Caffe stamps the phase on every layer that it saves.
  fields.ignore({"blobs_lr", "blob_share_mode", "loss_weight", "propagate_down", "weight_decay",
                 "saved_phase", "engine"});
  ignore_other_types(*step.type, fields);
  return fields;
}

}  // namespace plait::nn::caffe
