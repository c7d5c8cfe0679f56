#include "runtime/backend.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/limits.hpp"
#include "base/machine.hpp"
#include "ops/reference.hpp"

namespace plait::runtime {
namespace {

void lower_shuffle(const ir::Shuffle& shuffle, PlanBuilder& builder) {
  const Address from = builder.address_of(*shuffle.from());
  const Address into = builder.address_of(*shuffle.into());
  const std::size_t bytes = size_of(shuffle.from()->dtype());
  builder.add({"shuffle", 1, [=, moves = shuffle.moves](const Frame& frame, std::int64_t /*task*/) {
                 for (const ir::Shuffle::Move& move : moves) {
                   std::memcpy(frame.at(into) + move.into * bytes, frame.at(from) + move.from * bytes, bytes);
                 }
               }});
}

void fill_in_defaults(Options& options) {
  if (options.threads < 0 || options.threads > limits::kThreads) {
    fail("threads must be from 1 to {}, or 0 for every core, not {}", limits::kThreads, options.threads);
  }
  if (options.threads == 0) options.threads = available_cores();
  if (options.max_memory == 0) options.max_memory = available_memory();
  options.math = options.math.value_or(Math::strict);
}

}  // namespace

void lower_to_reference(const ir::Instr& instr, PlanBuilder& builder) {
  if (const auto* shuffle = instr.as<ir::Shuffle>()) return lower_shuffle(*shuffle, builder);

  std::vector<Placed> tensors;
  for (const ir::Object* operand : instr.operands()) tensors.push_back(builder.place(*operand));
  for (const ir::Object* result : instr.results()) tensors.push_back(builder.place(*result));
  const auto* eval = instr.as<ir::Eval>();
  const std::shared_ptr<const ir::Op> op = eval != nullptr ? eval->op() : nullptr;

  const auto task = [tensors, op, operands = instr.operands().size()](const Frame& frame,
                                                                      std::int64_t /*task*/) {
    const std::span views(frame.local<ir::HostView>(), tensors.size());
    std::ranges::transform(tensors, views.begin(), [&](const Placed& tensor) {
      return ir::HostView{tensor.dtype, frame.at(tensor.base), &tensor.layout};
    });
    if (op == nullptr) return ops::copy(views[0], views[1]);
    op->evaluate(views.first(operands), views.subspan(operands));
  };
  builder.add(
      {"reference " + (op != nullptr ? op->name() : "copy"), 1, task, tensors.size() * sizeof(ir::HostView)});
}

std::shared_ptr<const Plan> compile(ir::Module& module, const Backend& backend, Options options,
                                    ConstantCache& cache) {
  fill_in_defaults(options);
  const FloatMode mode(false);  // folded constants must not depend on the caller's mode
  passes::run(module, backend.target(options.math.value()), options);

  PlanBuilder builder(module, options, cache);
  const auto has_elements = [](const ir::Object* result) { return result->layout().size() > 0; };
  for (const ir::Instr* instr : module.instructions()) {
    if (!instr->results().empty() && std::ranges::none_of(instr->results(), has_elements)) continue;
    builder.begin(*instr);
    with_label(instr->label, [&] { backend.lower(*instr, builder); });
  }
  return builder.finish();
}

}  // namespace plait::runtime
