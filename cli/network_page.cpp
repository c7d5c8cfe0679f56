#include <algorithm>
#include <cmath>

#include "base/fail.hpp"
#include "dataflow.hpp"
#include "formats/chart.hpp"
#include "formats/tile_page.hpp"
#include "network.hpp"
#include "pages.hpp"
#include "peaks.hpp"
#include "plait/experimental/compile.hpp"
#include "timing.hpp"

namespace plait::cli {
namespace {

/// The network as a Module of its own, which can be looked at between the passes.
std::unique_ptr<ir::Module> module_of(const nn::Model& model, const NamedArrays& inputs,
                                      const std::vector<TensorInfo>& not_built_in) {
  Graph graph;
  Program program;
  NamedTensors tensors;
  for (const auto& [name, dtype, shape] : not_built_in) tensors[name] = graph.input(name, dtype, shape);
  for (const auto& [name, array] : inputs) {
    if (!tensors.contains(name)) tensors[name] = graph.constant(array);
  }
  const NamedTensors results = model.append(graph, program, tensors);
  for (const nn::Port& port : model.outputs()) graph.output(port.name, results.at(port.name));
  return ir::lower(graph, program);
}

struct Pictures {
  std::vector<html::Figure> graphs;
  std::vector<html::Figure> arena;
};

Pictures watch_compilation(std::unique_ptr<ir::Module> owned, Options options) {
  const ir::Module& module = *owned;
  Pictures pictures;
  options.math = options.math.value_or(Math::fast);
  options.after_pass = [&](const PassReport& pass) {
    // What is dead or constant would only be clutter, so the last of these that runs gives the first picture.
    if (pass.name == "widen-float16" || pass.name == "remove-dead-code" || pass.name == "fold-constants")
      pictures.graphs = {draw_dataflow(module, "Before fusion")};
    if (pass.name != "plan-memory") return;
    pictures.graphs.push_back(draw_dataflow(module, "After fusion"));
    pictures.arena = {draw_arena(module)};
  };
  ir::compile(std::move(owned), options);
  return pictures;
}

/// Each step at its quickest in a few runs. The first also faults the arena in.
std::vector<StepProfile> best_profile(Engine& engine) {
  constexpr int kRuns = 20;
  constexpr double kSeconds = 0.5;
  const Clock::time_point start = Clock::now();
  std::vector<StepProfile> best = engine.profile();
  for (int run = 1; run < kRuns && (run == 1 || seconds_since(start) < kSeconds); ++run) {
    const std::vector<StepProfile> steps = engine.profile();
    // A network that draws random numbers may take other branches.
    if (!std::ranges::equal(steps, best, {}, &StepProfile::flops, &StepProfile::flops)) continue;
    for (std::size_t i = 0; i < best.size(); ++i)
      best[i].seconds = std::min(best[i].seconds, steps[i].seconds);
  }
  return best;
}

html::Figure draw_roofline(const std::vector<StepProfile>& steps, const Peaks& peaks) {
  const double roof = peaks.flops_per_second / 1e9;
  const double slope = peaks.bytes_per_second / 1e9;
  const double ridge = roof / slope;
  html::Axis across{"FLOP for each byte of operands and results", html::Axis::Scale::log, 2 * ridge,
                    ridge / 2};
  html::Axis up{"GFLOP/s", html::Axis::Scale::log, roof, roof / 10};
  const auto counts = [](const StepProfile& step) {
    return step.flops > 0 && step.bytes > 0 && step.seconds > 0;
  };
  const auto figures = [](const StepProfile& step) {
    return html::Point{step.flops / step.bytes, step.flops / step.seconds / 1e9};
  };
  for (const StepProfile& step : steps) {
    if (!counts(step)) continue;
    const auto [x, y] = figures(step);
    across = {across.title, across.scale, std::max(across.high, x), std::min(across.low, x)};
    up = {up.title, up.scale, std::max(up.high, y), std::min({up.low, y, slope * x / 10})};
  }
  html::Chart chart(across, up, 2 * html::Chart::kWidth);
  const double left = std::max(std::pow(10, std::floor(std::log10(across.low))), up.low / slope);
  chart.line({chart.at(left, slope * left), chart.at(ridge, roof), chart.at(HUGE_VAL, roof)},
             {html::Ink::orange}, 2);
  const double total = total_of(steps).seconds;
  for (const StepProfile& step : steps) {
    if (!counts(step)) continue;
    const auto [x, y] = figures(step);
    chart.dot(
        chart.at(x, y), 2 + 22 * std::sqrt(step.seconds / total),
        {html::Ink::blue, 0.5,
         fmt::format("{} {}: {}, {:.1f} GFLOP/s", step.kernel, step.label, format_seconds(step.seconds), y)});
  }
  return {fmt::format("Roofline: {:.1f} GB/s from memory, and {:.1f} GFLOP/s in float32", slope, roof),
          chart};
}

void add_steps(html::Page& page, const std::vector<StepProfile>& steps, const Peaks& peaks) {
  const StepProfile total = total_of(steps);
  double longest = 0;
  for (const StepProfile& step : steps) longest = std::max(longest, step.seconds);
  std::vector<html::Row> rows;
  for (const StepProfile& step : steps) {
    const auto rate = [&](double count, double unit, std::string_view sign = "") {
      return count > 0 && step.seconds > 0 ? fmt::format("{:.1f}{}", count / step.seconds / unit, sign) : "";
    };
    const double least = peaks.least_seconds(step);
    rows.push_back({{fmt::to_string(rows.size())},
                    {step.kernel},
                    {step.label},
                    {format_seconds(step.seconds), step.seconds / longest},
                    {rate(step.flops, 1e9)},
                    {rate(step.bytes, 1e9)},
                    {rate(least, 0.01, "%"), least / step.seconds}});
  }
  page.heading(fmt::format("Time: {} in {} step{}", format_seconds(total.seconds), steps.size(),
                           steps.size() == 1 ? "" : "s"));
  page.figures({draw_roofline(steps, peaks)});
  page.paragraph(
      "Each dot is a step that does arithmetic, and its size shows its time. The roof was measured just now. "
      "A step passes it if its data is in cache, or if Winograd's method saves some of the FLOP that are "
      "counted.");
  page.table("><<>>>>", {"step", "kernel", "label", "time", "GFLOP/s", "GB/s", "of the roof"}, rows);
}

}  // namespace

void add_network(html::Page& page, const nn::Model& model, const NamedArrays& inputs, Engine& engine,
                 const Options& options) {
  const Pictures pictures = watch_compilation(module_of(model, inputs, engine.inputs()), options);
  page.heading("Graph");
  page.paragraph(
      "Data flows down. Green marks inputs and outputs, orange products and convolutions, blue other "
      "arithmetic, and grey movement. Point at an operation to see its instruction.");
  page.figures(pictures.graphs);
  add_steps(page, best_profile(engine), measure_peaks(options));
  page.heading("Arena");
  page.figures(pictures.arena);
  page.paragraph(
      "Each box is a tensor, from the instruction that writes it to the last that reads it. Boxes overlap "
      "where a result is written over its operand, and orange ones are kept from run to run. Inputs, "
      "outputs, weights and scratch lie elsewhere.");
  if (options.device == "model") html::add_tiles(page, engine.tile_profile());
}

}  // namespace plait::cli
