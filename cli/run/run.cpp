#include <algorithm>

#include "base/fail.hpp"
#include "cli/common/network.hpp"
#include "cli/common/output.hpp"
#include "cli/run/summaries.hpp"
#include "formats/labels.hpp"
#include "formats/npy_folder.hpp"

namespace plait::cli {
namespace {

constexpr std::size_t kDefaultTop = 5;

void check_inputs(const Run& command, const nn::Model& model, const Inputs& inputs) {
  for (const nn::Port& port : model.inputs()) {
    if (inputs.arrays.contains(port.name)) continue;
    fail("{0}: the input '{1}', {2}, is missing; give it with -i {1}=FILE", command.model.string(), port.name,
         to_string(port));
  }
  const auto& [scale, mean, stddev, bgr, shape] = command.picture;
  if (inputs.pictures.empty() && (scale || !mean.empty() || !stddev.empty() || bgr)) {
    notify("warning", "no input is a picture, so --scale, --mean, --std and --bgr do nothing");
  }
  if (!scale && std::ranges::any_of(mean, [](double each) { return each > 1; }))
    notify("warning", "--mean is above 1, but pixels run from 0 to 1; for 0 to 255, give --scale 1");
}

/// Labels that are off by one, because they lack a background class, would name every class wrongly.
void check_ranking(const Run& command, const NamedArrays& outputs, const std::vector<std::string>& labels) {
  std::vector<std::int64_t> classes;
  for (const auto& [name, output] : outputs) {
    if (const std::optional<Array> scores = as_scores(output)) classes.push_back(scores->shape()[1]);
  }
  if (classes.empty() && (command.top || command.labels)) {
    notify("warning", "no output looks like class scores, so --top and --labels do nothing");
  } else if (command.labels && std::ranges::count(classes, std::ssize(labels)) == 0) {
    fail("{}: there are {} labels, but the model scores {} classes; give one line for each class",
         command.labels->string(), labels.size(), fmt::join(classes, " and "));
  }
}

void report_inputs(const nn::Model& model, const Inputs& inputs, Result& result) {
  std::vector<Json> list;
  for (const nn::Port& port : report::fixed_inputs(model, inputs.arrays)) {
    list.push_back(to_json(port));
    if (const auto picture = inputs.pictures.find(port.name); picture != inputs.pictures.end()) {
      list.back().set("picture", picture->second);
      result.text += printable(fmt::format("{}: {}", port.name, picture->second)) + '\n';
    }
  }
  result.json.set("inputs", list);
}

/// The first few strings of an output of text, and all of them in `json`.
std::string report_strings(const nn::Model& model, const Array& codes, Json& json) {
  constexpr std::size_t kMostShown = 10;
  std::vector<std::string> strings;
  for (const std::int64_t code : codes.values<std::int64_t>())
    strings.push_back(code >= 0 && code < std::ssize(model.strings()) ? model.strings()[code] : "");
  json.set("strings", std::vector<Json>(strings.begin(), strings.end()));
  return fmt::format("  {}{}\n",
                     printable(fmt::to_string(
                         fmt::join(std::span(strings).first(std::min(strings.size(), kMostShown)), ", "))),
                     strings.size() > kMostShown ? ", ..." : "");
}

void report_outputs(const Run& command, const nn::Model& model, const NamedArrays& outputs,
                    const std::vector<std::string>& labels, Result& result) {
  std::vector<std::string> names(model.outputs().size());
  std::ranges::transform(model.outputs(), names.begin(), &nn::Port::name);
  std::map<std::string, std::string> files;
  if (command.output_folder) files = formats::write_npy_folder(*command.output_folder, names, outputs);

  std::vector<Json> list;
  for (const nn::Port& declared : model.outputs()) {
    const Array& output = outputs.at(declared.name);
    const nn::Port port = report::fixed_port(declared.name, output.dtype(), output.shape());
    Json& json = list.emplace_back(to_json(port));
    std::string heading = fmt::format("{}: {}", port.name, to_string(port));
    if (command.output_folder) {
      json.set("file", files.at(port.name));
      heading += ", written to " + files.at(port.name);
    }
    result.text += printable(heading) + '\n';

    // Many rows may as well be boxes or embeddings, so they are ranked only on request.
    const std::optional<Array> scores = as_scores(output);
    if (declared.is_text && declared.keys.empty()) {
      result.text += report_strings(model, output, json);
    } else if (scores && (scores->shape()[0] == 1 || command.top || command.labels)) {
      Result best = best_classes(*scores, command.top.value_or(kDefaultTop), labels, command.json);
      result.text += best.text;
      json.set("top", std::move(best.json));
    } else {
      result.text += fmt::format("  {}\n", summarize(output));
    }
  }
  result.json.set("outputs", std::move(list));
}

}  // namespace

void execute(const Run& command) {
  const nn::Model model = load_model(command, command.options);
  if (model.lacks_weights()) {
    fail("{0}: the net needs its weights; give the .caffemodel too, as in `plait run {0} WEIGHTS`",
         command.model.string());
  }
  if (std::ranges::count(command.picture.stddev, 0.0) > 0) fail("--std cannot be 0");
  const Inputs inputs = read_inputs(model, command, command.picture, given_shapes(model, command));
  check_inputs(command, model, inputs);
  const auto labels = command.labels ? formats::read_labels(*command.labels) : std::vector<std::string>();

  const NamedArrays outputs = model.run(inputs.arrays);
  check_ranking(command, outputs, labels);

  Result result;
  report_inputs(model, inputs, result);
  report_outputs(command, model, outputs, labels, result);
  if (command.profile.is_wanted()) {
    if (std::optional<Engine> engine = report::bound_engine(model, inputs.arrays))
      report_profile(report::best_profile(*engine), command.profile, command.options, result);
  }
  result.print(command.json);
}

}  // namespace plait::cli
