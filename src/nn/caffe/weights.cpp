#include "nn/caffe/weights.hpp"

#include <algorithm>
#include <map>

namespace plait::nn::caffe {
namespace {

bool learns(const ScheduledLayer& step) {
  if (step.type->learns != Learns::unless_given) return step.type->learns == Learns::always;
  return step.bottoms.size() < 2 || Fields(step.layer->block).block(step.type->block).flag("bias_term");
}

/// The names under which a layer shares its blobs, which are empty for those that it does not share.
std::vector<std::string> shared_names(const ScheduledLayer& step) {
  std::vector<std::string> names;
  for (const formats::prototxt::Field& field : step.layer->block.fields) {
    if (field.name != "param") continue;
    names.push_back(field.value ? *field.value : Fields(field).find<std::string>("name").value_or(""));
  }
  return names;
}

bool is_frozen(const Fields& layer) {
  std::vector<float> rates = layer.list<float>("blobs_lr");
  if (rates.empty()) {
    for (const Fields& param : layer.blocks("param")) rates.push_back(param.real("lr_mult", 1));
  }
  return !rates.empty() && std::ranges::count(rates, 0.0F) == std::ssize(rates);
}

/// Caffe quietly leaves a layer that the weights lack as its fillers made it, which mostly hides a misspelt
/// name. That counts as intended only if the prototxt spells the values out, and training was to keep them.
bool is_settled_by_fillers(const ScheduledLayer& step, bool is_trained) {
  if (step.type->name == "BatchNorm") return false;  // no filler gives its statistics
  const Fields layer(step.layer->block);
  const Fields params = layer.block(step.type->block);
  const auto type_of = [&](std::string_view filler) {
    return params.block(filler).find<std::string>("type").value_or("constant");
  };
  for (const char* filler : {"weight_filler", "filler", "scale_filler"}) {
    if (!params.has(filler) || type_of("bias_filler") != "constant") continue;
    return type_of(filler) == "bilinear" ||
           (type_of(filler) == "constant" && (!is_trained || is_frozen(layer)));
  }
  return false;
}

template <class Work>
void for_each_step(const std::vector<ScheduledLayer>& steps, std::vector<Weights>& weights,
                   const Work& work) {
  for (std::size_t i = 0; i < steps.size(); ++i) {
    with_context([&] { return describe(*steps[i].layer); }, [&] { work(steps[i], weights[i]); });
  }
}

}  // namespace

std::vector<Weights> match_weights(const std::vector<ScheduledLayer>& steps,
                                   const std::optional<std::vector<formats::caffe::Layer>>& trained) {
  std::multimap<std::string_view, const std::vector<Array>*> by_name;
  if (trained) {
    for (const formats::caffe::Layer& layer : *trained) by_name.emplace(layer.name, &layer.blobs);
  }
  std::vector<Weights> weights(steps.size());
  // Layers of one name are paired in order. One that should have no blobs gets what is left, to be refused.
  for (const bool learners : {true, false}) {
    for_each_step(steps, weights, [&](const ScheduledLayer& step, Weights& own) {
      if (learns(step) != learners) return;
      const auto [first, last] = by_name.equal_range(step.layer->name);
      own.blobs = first != last ? *by_name.extract(first).mapped() : step.layer->blobs;
    });
  }

  std::map<std::string, Array> shared;
  for_each_step(steps, weights, [&](const ScheduledLayer& step, const Weights& own) {
    const std::vector<std::string> names = shared_names(step);
    for (std::size_t i = 0; i < std::min(names.size(), own.blobs.size()); ++i)
      shared[names[i]] = own.blobs[i];
  });
  shared.erase("");
  for_each_step(steps, weights, [&](const ScheduledLayer& step, Weights& own) {
    if (!learns(step)) return;
    for (std::size_t i = 0; const std::string& name : shared_names(step)) {
      if (i++ == own.blobs.size() && shared.contains(name)) own.blobs.push_back(shared.at(name));
    }
    own.missing = own.blobs.empty() && !is_settled_by_fillers(step, trained.has_value());
  });
  return weights;
}

}  // namespace plait::nn::caffe
