#include <algorithm>
#include <optional>

#include "base/fail.hpp"
#include "commands.hpp"
#include "network.hpp"
#include "stand_ins.hpp"

namespace plait::cli {
namespace {

/// Keeps every pass's figures, but only the one IR that will be shown.
class PassLog {
 public:
  explicit PassLog(std::optional<std::string> shown) : shown_(std::move(shown)) {}

  void record(const PassReport& pass) {
    passes_.push_back({pass.name, pass.seconds, pass.instructions, ""});
    if (!shown_ || pass.name == *shown_) ir_ = pass.ir;
  }

  void report(Result& result) const {
    Table table("<>>");
    table.add({"pass", "time", "instructions"});
    std::vector<Json> list;
    std::vector<std::string> names;
    for (const PassReport& pass : passes_) {
      table.add({pass.name, format_seconds(pass.seconds), std::to_string(pass.instructions)});
      list.push_back(Json::object(
          {{"name", pass.name}, {"seconds", pass.seconds}, {"instructions", pass.instructions}}));
      names.push_back(pass.name);
    }
    if (shown_ && std::ranges::count(names, *shown_) == 0) {
      fail("--ir-after: no pass '{}' ran; these did: {}", *shown_, fmt::join(names, ", "));
    }
    result.text += fmt::format("\n{}\n{}", table.text(), ir_);
    result.json.set("passes", list);
    result.json.set("ir", ir_);
  }

 private:
  std::optional<std::string> shown_;
  std::vector<PassReport> passes_;
  std::string ir_;
};

Result report_ports(const std::vector<nn::Port>& inputs, const std::vector<nn::Port>& outputs) {
  Table table("<<<");
  const auto list = [&](const char* kind, const std::vector<nn::Port>& ports) {
    std::vector<Json> objects;
    for (const nn::Port& port : ports) {
      table.add({kind, port.name, describe(port)});
      objects.push_back(to_json(port));
    }
    return objects;
  };
  const Json json = Json::object({{"inputs", list("input", inputs)}, {"outputs", list("output", outputs)}});
  return {table.text(), json};
}

/// The ports with the shapes that they have in `engine`.
Result report_ports(const nn::Model& model, const NamedArrays& arrays, const Engine& engine) {
  std::vector<nn::Port> inputs = model.inputs();
  for (nn::Port& port : inputs) port = fixed_port(port.name, port.dtype, arrays.at(port.name).shape());
  std::vector<nn::Port> outputs;
  for (const auto& [name, dtype, shape] : engine.outputs()) outputs.push_back(fixed_port(name, dtype, shape));
  return report_ports(inputs, outputs);
}

}  // namespace

void execute(const Inspect& command) {
  const bool shows_ir = command.ir || command.ir_after;
  PassLog log(command.ir_after);
  Options options = command.options;
  if (shows_ir) options.after_pass = [&](const PassReport& pass) { log.record(pass); };
  const nn::Model model(command.model, options);

  if (!shows_ir && !command.plan && command.inputs.empty() && command.shapes.empty()) {
    report_ports(model.inputs(), model.outputs()).print(command.json);
    return;
  }
  const NamedArrays inputs = inputs_or_stand_ins(model, command, command.shapes);
  const Engine engine = model.compile(inputs);
  Result result = report_ports(model, inputs, engine);
  if (shows_ir) log.report(result);
  if (command.plan) {
    const std::string plan = engine.describe();
    result.text += '\n' + plan;
    result.json.set("plan", plan);
  }
  result.print(command.json);
}

}  // namespace plait::cli
