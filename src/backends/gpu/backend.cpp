#include "backends/gpu/backend.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "backends/gpu/lowering/lowering.hpp"
#include "backends/gpu/runtime/device.hpp"
#include "backends/gpu/runtime/executor.hpp"
#include "backends/gpu/runtime/host_work.hpp"
#include "base/fail.hpp"
#include "base/machine.hpp"
#include "ops/attention.hpp"
#include "ops/elementwise.hpp"
#include "ops/norm.hpp"

namespace plait::gpu {
namespace {

constexpr std::array kFamilies = {
    lower_elementwise, lower_movement, lower_ordering,  lower_lines,    lower_products,     lower_windows,
    lower_attention,   lower_sparse,   lower_inference, lower_vertices, lower_fft,          lower_resampling,
    lower_classifiers, lower_decode,   lower_labelling, lower_scalars,  lower_region_align, lower_suppression,
};

bool takes_fused(const ir::Instr& instr) {
  if (ops::op_of<ops::Attention>(instr) != nullptr) return has_attention_kernel(instr);
  return ops::op_of<ops::Norm>(instr) != nullptr || ops::op_of<ops::Softmax>(instr) != nullptr;
}

bool needs_float64(const ir::Instr& instr) {
  const auto is_float64 = [](const ir::Bag* bag) { return bag->dtype() == DType::float64; };
  if (std::ranges::any_of(instr.reads(), is_float64) || std::ranges::any_of(instr.writes(), is_float64))
    return true;
  const auto* expression = ops::op_of<ops::Elementwise>(instr);
  return expression != nullptr &&
         std::ranges::count(expression->nodes(), DType::float64, &ops::Elementwise::Node::dtype) > 0;
}

std::string kind_of(const ir::Instr& instr) {
  if (const auto* eval = instr.as<ir::Eval>()) return eval->op()->name();
  return instr.as<ir::Execute>() != nullptr ? "compute set" : "copy";
}

bool has_loop(const runtime::Sequence& nodes) {
  return std::ranges::any_of(nodes, [](const runtime::Node& node) {
    const auto* branch = std::get_if<runtime::Switch>(&node.what);
    return std::holds_alternative<runtime::Loop>(node.what) ||
           (branch != nullptr && std::ranges::any_of(branch->bodies, has_loop));
  });
}

}  // namespace

Backend::Backend(Device& device, const Options& options) : max_memory_(memory_limit(options.max_memory)) {
  work_->warn = options.warn;
  work_->device = &device;
  const Properties& properties = device.driver().properties();
  if (properties.is_cpu && work_->warn && device.take_first_use())
    work_->warn(fmt::format("{} is not a GPU: it is {}", device.name(), properties.name));
}

passes::Target Backend::target(Math math) const {
  return {.math = math, .has_fused_kernel = takes_fused, .multiplies_float16 = true};
}

void Backend::lower(const ir::Instr& instr, runtime::PlanBuilder& builder) {
  merger_.begin(instr);
  add_steps(instr, builder);
  merger_.merge_break(builder);
}

void Backend::add_steps(const ir::Instr& instr, runtime::PlanBuilder& builder) {
  Lowering gpu(instr, builder, *work_, merger_);
  const bool is_possible = gpu.device().has_float64 || !needs_float64(instr);
  if (is_possible && std::ranges::any_of(kFamilies, [&](auto takes) { return takes(instr, gpu); })) return;

  const std::size_t first = builder.step_count();
  lower_on_host(instr, builder, *work_);
  if (builder.step_count() > first) merger_.merge_send();
  if (instr.as<ir::Transfer>() != nullptr) return;
  for (std::size_t step = first; step < builder.step_count(); ++step) host_steps_.push_back(step);
  const std::string reason = is_possible ? gpu.fallback_reason : "the device has no float64";
  ++host_work_[kind_of(instr) + (reason.empty() ? "" : fmt::format(" ({})", reason))];
}

void Backend::finish(runtime::Plan& plan) {
  for (const std::size_t step : host_steps_) plan.steps[step].kernel.insert(0, "host ");
  merger_.rename_steps(plan);
  compile_kernels(plan);
  upload_constants(plan);
  count_tables(plan);
  plan.create_executor = [work = work_](std::shared_ptr<const runtime::Plan> shared,
                                        std::shared_ptr<runtime::Workspace> workspace) {
    return std::make_unique<Executor>(std::move(shared), std::move(workspace), work);
  };
  report_host_work();
}

void Backend::compile_kernels(const runtime::Plan& plan) {
  std::map<std::string, std::vector<Launch*>> by_source;
  const auto note = [&](Launch& launch) {
    if (launch.function == nullptr) by_source[std::exchange(launch.source, {})].push_back(&launch);
  };
  for (Work& work : work_->steps) {
    if (auto* launch = std::get_if<Launch>(&work)) note(*launch);
    if (auto* send = std::get_if<BufferedSend>(&work); send != nullptr && send->launch) note(*send->launch);
  }
  std::ranges::for_each(work_->initializers, note);
  if (std::ranges::any_of(plan.programs, has_loop, &runtime::Plan::Program::body)) {
    note(work_->halt_if =
             Kernel("control.cl", "halt_if").pass("predicate", Pointer()).pass("when", 0).launch(1, 1));
  }

  const std::vector<std::pair<std::string, std::vector<Launch*>>> jobs(by_source.begin(), by_source.end());
  TeamPool::Lease(*plan.teams).run(std::ssize(jobs), [&](std::int64_t job, int /*thread*/) {
    const auto& [source, launches] = jobs[job];
    const std::shared_ptr<const Function> function = work_->device->function(source, launches[0]->kernel);
    for (Launch* launch : launches) {
      work_->device->check_fits(*function, launch->kernel, launch->group_size);
      launch->function = function;
    }
  });
}

void Backend::upload_constants(const runtime::Plan& plan) {
  Device& device = *work_->device;
  for (const auto& [buffer, bytes] : plan.constants) {
    work_->constants.push_back(device.table(buffer, "", [&device, data = buffer.get(), size = bytes] {
      const std::shared_ptr<Memory> memory = device.driver().allocate(size);
      memory->write(data);
      return memory;
    }));
  }
}

/// The tables that lowerings have uploaded become constants that only the device has, so that every limit
/// counts them.
void Backend::count_tables(runtime::Plan& plan) const {
  std::set<std::shared_ptr<const Memory>> tables;
  const auto note = [&](const Launch& launch) {
    for (const Pointer& pointer : launch.pointers) {
      if (pointer.table != nullptr) tables.insert(pointer.table);
    }
  };
  for (const Work& work : work_->steps) {
    if (const auto* launch = std::get_if<Launch>(&work)) note(*launch);
  }
  std::ranges::for_each(work_->initializers, note);
  for (const std::shared_ptr<const Memory>& table : tables) {
    plan.constants.push_back(
        {std::reinterpret_pointer_cast<std::byte>(std::const_pointer_cast<Memory>(table)),
         table->size_bytes()});
    plan.constant_bytes += table->size_bytes();
  }
  const std::size_t needed = plan.port_bytes + plan.arena_bytes() + plan.constant_bytes;
  if (needed > max_memory_) {
    fail("the program needs {} of memory on {}, past the limit of {}; use smaller inputs or raise max memory",
         format_bytes(needed), work_->device->name(), format_bytes(max_memory_));
  }
}

void Backend::report_host_work() const {
  if (host_work_.empty() || !work_->warn) return;
  std::vector<std::string> parts;
  parts.reserve(host_work_.size());
  for (const auto& [kind, count] : host_work_)
    parts.push_back(count == 1 ? kind : fmt::format("{} x {}", count, kind));
  work_->warn(fmt::format("{} has no kernel for some work, which runs on the host: {}", work_->device->name(),
                          fmt::join(parts, ", ")));
}

}  // namespace plait::gpu
