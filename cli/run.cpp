#include <algorithm>

#include "base/fail.hpp"
#include "commands.hpp"
#include "formats/labels.hpp"
#include "inputs.hpp"
#include "network.hpp"
#include "outputs.hpp"
#include "scores.hpp"
#include "stand_ins.hpp"

namespace plait::cli {
namespace {

constexpr std::size_t kDefaultTop = 5;

void check_inputs(const Run& command, const nn::Model& model, const Inputs& inputs) {
  for (const nn::Port& port : model.inputs()) {
    if (inputs.arrays.contains(port.name)) continue;
    fail("{0}: the input '{1}', {2}, is missing; give it with -i {1}=FILE", command.model.string(), port.name,
         describe(port));
  }
  if (inputs.pictures.empty() && command.picture.is_given()) {
    report("warning", "no input is a picture, so --scale, --mean, --std and --bgr do nothing");
  }
  if (!command.picture.scale &&
      std::ranges::any_of(command.picture.mean, [](double mean) { return mean > 1; }))
    report("warning", "--mean is above 1, but pixels run from 0 to 1; for 0 to 255, give --scale 1");
}

/// Labels that are off by one, for want of a background class, would name every class wrongly.
void check_ranking(const Run& command, const NamedArrays& outputs, const std::vector<std::string>& labels) {
  std::vector<std::int64_t> classes;
  for (const auto& [name, output] : outputs) {
    if (const std::optional<Array> scores = as_scores(output)) classes.push_back(scores->shape()[1]);
  }
  if (classes.empty() && (command.top || command.labels)) {
    report("warning", "no output looks like class scores, so --top and --labels do nothing");
  } else if (command.labels && std::ranges::count(classes, std::ssize(labels)) == 0) {
    fail("{}: there are {} labels, but the model scores {} classes; give one line for each class",
         command.labels->string(), labels.size(), fmt::join(classes, " and "));
  }
}

void report_inputs(const nn::Model& model, const Inputs& inputs, Result& result) {
  std::vector<Json> list;
  for (const nn::Port& port : model.inputs()) {
    const Array& array = inputs.arrays.at(port.name);
    list.push_back(to_json(fixed_port(port.name, array.dtype(), array.shape())));
    if (const auto picture = inputs.pictures.find(port.name); picture != inputs.pictures.end()) {
      list.back().set("picture", picture->second);
      result.text += printable(fmt::format("{}: {}", port.name, picture->second)) + '\n';
    }
  }
  result.json.set("inputs", list);
}

void report_outputs(const Run& command, const nn::Model& model, const NamedArrays& outputs,
                    const std::vector<std::string>& labels, Result& result) {
  std::map<std::string, std::string> files;
  if (command.output_folder) files = write_outputs(*command.output_folder, model.outputs(), outputs);

  std::vector<Json> list;
  for (const nn::Port& declared : model.outputs()) {
    const Array& output = outputs.at(declared.name);
    const nn::Port port = fixed_port(declared.name, output.dtype(), output.shape());
    Json& json = list.emplace_back(to_json(port));
    std::string heading = fmt::format("{}: {}", port.name, describe(port));
    if (command.output_folder) {
      json.set("file", files.at(port.name));
      heading += ", written to " + files.at(port.name);
    }
    result.text += printable(heading) + '\n';

    // Many rows may as well be boxes or embeddings, so they are ranked only on request.
    const std::optional<Array> scores = as_scores(output);
    if (scores && (scores->shape()[0] == 1 || command.top || command.labels)) {
      const Result best = best_classes(*scores, command.top.value_or(kDefaultTop), labels);
      result.text += best.text;
      json.set("top", best.json);
    } else {
      result.text += fmt::format("  {}\n", summarize(output));
    }
  }
  result.json.set("outputs", list);
}

}  // namespace

void execute(const Run& command) {
  const nn::Model model = load_model(command, command.options);
  if (model.lacks_weights()) {
    fail("{0}: the net needs its weights; give the .caffemodel too, as in `plait run {0} WEIGHTS`",
         command.model.string());
  }
  const Inputs inputs = read_shaped_inputs(model, command);
  check_inputs(command, model, inputs);
  const auto labels = command.labels ? formats::read_labels(*command.labels) : std::vector<std::string>();

  const NamedArrays outputs = model.run(inputs.arrays);
  check_ranking(command, outputs, labels);

  Result result;
  report_inputs(model, inputs, result);
  report_outputs(command, model, outputs, labels, result);
  if (command.profile.table || command.profile.trace) {
    if (std::optional<Engine> engine = bound_engine(model, inputs.arrays)) {
      engine->run();  // faults the arena in and wakes the threads
      report_profile(engine->profile(), command.profile, command.options, result);
    }
  }
  result.print(command.json);
}

}  // namespace plait::cli
