#include "backends/gpu/lowering/lowering.hpp"

#include <algorithm>
#include <numeric>

#include "backends/gpu/drivers/nvrtc.hpp"
#include "backends/gpu/runtime/device.hpp"
#include "base/fail.hpp"

namespace plait::gpu {

Lowering::Lowering(const ir::Instr& instr, runtime::PlanBuilder& builder, DevicePlan& plan,
                   LaunchMerger& merger)
    : instr_(&instr), builder_(&builder), plan_(&plan), merger_(&merger) {}

const Properties& Lowering::device() const { return plan_->device->driver().properties(); }

bool Lowering::has_gemm() const { return plan_->device->driver().has_gemm(); }

std::int64_t Lowering::groups_to_fill() const {
  // A few groups on each compute unit hide each other's memory latency. The lower bound keeps the pieces of a
  // long sum short.
  return std::max(4 * device().compute_units, 32);
}

Placed Lowering::arrange(const ir::Object& object, std::span<const int> order) {
  const Layout& layout = object.layout();
  const Layout dense = Layout::ordered(layout.shape, order);
  if (dense == Layout{layout.shape, layout.strides, 0}) return place(object);
  if (object.bag().kind() != ir::Bag::Kind::constant || dense.size() > object.bag().size()) {
    const Placed copy = scratch(object.dtype(), dense);
    add_copy(*this, place(object), copy);
    return copy;
  }
  const DType dtype = object.dtype();
  const auto rearrange = [=](std::byte* result, std::span<const std::byte* const> sources,
                             std::int64_t /*task*/) {
    ops::copy({dtype, const_cast<std::byte*>(sources[0]), &layout}, {dtype, result, &dense});
  };
  const std::string recipe =
      fmt::format("arrange {} {}+{} as {}", layout.shape, layout.strides, layout.offset, dense.strides);
  return {builder_->derive({recipe, {&object.bag()}, dense.size() * size_of(dtype), 1, rearrange}), dtype,
          dense};
}

Placed Lowering::row_major(const ir::Object& object) {
  std::vector<int> order(object.shape().size());
  std::iota(order.begin(), order.end(), 0);
  return arrange(object, order);
}

Placed Lowering::scratch(DType dtype, Layout dense) {
  const runtime::Address address = scratch(dense.size() * size_of(dtype));
  return {address, dtype, std::move(dense)};
}

std::shared_ptr<const Function> Lowering::compile(const std::string& source, const std::string& kernel,
                                                  const std::vector<std::string>& options, int group_size) {
  if (const auto known = plan_->refusals.find(source); known != plan_->refusals.end())
    throw SourceRejected(known->second);
  try {
    auto function = plan_->device->function(source, kernel, options);
    plan_->device->check_fits(*function, "the codelet", group_size);
    return function;
  } catch (const SourceRejected& error) {
    plan_->refusals[source] = error.what();
    throw;
  }
}

void Lowering::add(std::string name, Launch launch, double share) {
  if (launch.groups == 0) return;
  builder_->add({.kernel = std::move(name), .tasks = launch.groups, .share = share});
  plan_->steps.emplace_back(launch_for(*instr_, std::move(launch)));
}

void Lowering::add(std::string name, Gemm gemm, double share) {
  builder_->add({.kernel = std::move(name), .share = share});
  plan_->steps.emplace_back(std::move(gemm));
}

std::shared_ptr<const Memory> Lowering::upload(std::span<const std::byte> bytes) {
  const std::shared_ptr<Memory> memory = plan_->device->driver().allocate(bytes.size());
  memory->write(bytes.data());
  return memory;
}

Pointer Lowering::shared_table(const std::shared_ptr<const void>& owner, const std::string& name,
                               const std::function<std::shared_ptr<const Memory>()>& make) {
  return plan_->device->table(owner, name, make);
}

}  // namespace plait::gpu
