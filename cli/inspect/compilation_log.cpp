#include "cli/inspect/compilation_log.hpp"

#include <algorithm>

#include "base/fail.hpp"

namespace plait::cli {

Options CompilationLog::options() {
  Options options = command_->options;
  if (!shows_ir()) return options;
  options.after_pass = [this](const PassReport& pass) {
    passes_.push_back({pass.name, pass.seconds, pass.instructions, ""});
    if (command_->ir_after.value_or(pass.name) == pass.name) ir_ = pass.ir;
  };
  return options;
}

void CompilationLog::report(const std::string& plan, Result& result) const {
  if (shows_ir()) report_passes(result);
  if (!command_->plan) return;
  result.text += '\n' + plan;
  result.json.set("plan", plan);
}

void CompilationLog::report_passes(Result& result) const {
  const std::optional<std::string>& shown = command_->ir_after;
  Table table("<>>");
  table.add({"pass", "time", "instructions"});
  std::vector<Json> list;
  std::vector<std::string> names;
  for (const PassReport& pass : passes_) {
    table.add({pass.name, format_seconds(pass.seconds), std::to_string(pass.instructions)});
    list.push_back(
        Json::object({{"name", pass.name}, {"seconds", pass.seconds}, {"instructions", pass.instructions}}));
    names.push_back(pass.name);
  }
  if (shown && std::ranges::count(names, *shown) == 0) {
    fail("--ir-after: no pass '{}' ran; these did: {}", *shown, fmt::join(names, ", "));
  }
  result.text += fmt::format("\n{}\n{}", table.text(), ir_);
  result.json.set("passes", list);
  result.json.set("ir", ir_);
}

}  // namespace plait::cli
