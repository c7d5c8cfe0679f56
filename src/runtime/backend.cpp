#include "runtime/backend.hpp"

#include <algorithm>
#include <set>

#include "base/fail.hpp"
#include "base/interruption.hpp"
#include "base/limits.hpp"
#include "base/machine.hpp"

namespace plait::runtime {
namespace {

void fill_in_defaults(Options& options) {
  if (options.threads < 0 || options.threads > limits::kThreads) {
    fail("threads must be from 1 to {}, or 0 for every core, not {}", limits::kThreads, options.threads);
  }
  if (options.threads == 0) options.threads = available_cores();
  options.max_memory = memory_limit(options.max_memory);
  options.math = options.math.value_or(Math::strict);
}

bool does_nothing(const ir::Instr& instr) {
  const auto is_empty = [](const ir::Object* result) { return result->layout().size() == 0; };
  return instr.as<ir::Transfer>() == nullptr && !instr.results().empty() &&
         std::ranges::all_of(instr.results(), is_empty);
}

Sequence lower_block(const ir::Block& block, Backend& backend, PlanBuilder& builder) {
  Sequence nodes;
  for (const ir::Instr* instr = block.head(); instr != nullptr; instr = instr->next()) {
    poll_interruption();
    builder.begin(*instr);
    const auto selector = [&] {
      return Selector{builder.place(instr->operand(0)).origin(), instr->operand(0).dtype()};
    };
    if (const auto* loop = instr->as<ir::Loop>()) {
      nodes.push_back({Loop{loop->count, lower_block(loop->body(), backend, builder)}});
    } else if (const auto* exit = instr->as<ir::Break>()) {
      nodes.push_back({Break{selector(), exit->when}});
    } else if (const auto* branch = instr->as<ir::Switch>()) {
      Switch node{selector(), branch->cases, {}};
      for (const ir::Block* body : branch->blocks())
        node.bodies.push_back(lower_block(*body, backend, builder));
      nodes.push_back({std::move(node)});
    } else if (!does_nothing(*instr)) {
      const std::size_t first = builder.step_count();
      with_label(instr->label, [&] { backend.lower(*instr, builder); });
      for (std::size_t step = first; step < builder.step_count(); ++step) nodes.emplace_back().what = step;
    }
  }
  return nodes;
}

std::vector<std::size_t> streams_of(const ir::Block& program) {
  std::set<std::size_t> streams;
  for (const ir::Instr* instr : program.instructions()) {
    if (const auto* transfer = instr->as<ir::Transfer>()) streams.insert(transfer->stream);
  }
  return {streams.begin(), streams.end()};
}

}  // namespace

std::shared_ptr<const Plan> compile(ir::Module& module, Backend& backend, Options options,
                                    ConstantCache& cache) {
  fill_in_defaults(options);
  const FloatMode mode(false);  // folded constants must not depend on the caller's mode
  backend.begin(module);
  passes::run(module, backend.target(options.math.value()), options);

  PlanBuilder builder(module, options, cache);
  std::vector<Plan::Program> programs;
  for (const ir::Block* block = module.head(); block != nullptr; block = block->next()) {
    programs.push_back({lower_block(*block, backend, builder), streams_of(*block)});
  }
  const std::shared_ptr<Plan> plan = builder.finish();
  plan->programs = std::move(programs);
  backend.finish(*plan);
  if (std::ranges::any_of(plan->steps, [](const Step& step) { return step.tasks > 1; })) plan->teams->start();
  return plan;
}

}  // namespace plait::runtime
