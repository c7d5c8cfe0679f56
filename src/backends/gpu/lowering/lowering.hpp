#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backends/gpu/codegen/kernel.hpp"
#include "backends/gpu/lowering/merging.hpp"
#include "ops/reference.hpp"

namespace plait::gpu {

/// What instructions are lowered into: a PlanBuilder, and beside each of its steps the Work for the device.
class Lowering {
 public:
  Lowering(const ir::Instr& instr, runtime::PlanBuilder& builder, DevicePlan& plan, LaunchMerger& merger);

  const Properties& device() const;
  bool has_gemm() const;
  /// Returns how many work-groups keep the whole device busy. Splitting a sum by this gives the same bits in
  /// every run.
  std::int64_t groups_to_fill() const;

  runtime::PlanBuilder& builder() { return *builder_; }
  LaunchMerger& merger() { return *merger_; }
  Placed place(const ir::Object& object) { return builder_->place(object); }
  runtime::Address address_of(const ir::Bag& bag) { return builder_->address_of(bag); }
  /// Returns `object` as a dense tensor with its axes in `order`, outermost first. If it is not laid out so
  /// already, a constant is rearranged now, and anything else by an added step.
  Placed arrange(const ir::Object& object, std::span<const int> order);
  Placed row_major(const ir::Object& object);

  /// Device memory that the steps of this instruction share.
  runtime::Address scratch(std::size_t bytes) { return builder_->scratch(bytes); }
  Placed scratch(DType dtype, Layout dense);

  /// Uploads `values`, for this Plan alone.
  template <class T>
  Pointer table(const std::vector<T>& values) {
    return upload(std::as_bytes(std::span(values)));
  }
  /// Uploads what `make` returns, a vector or a span, unless some Plan has the table called `name` of `owner`
  /// on this device already. Use it for the structures that ops hold, which never change.
  template <class Make>
  Pointer table(const std::shared_ptr<const void>& owner, const std::string& name, const Make& make) {
    return shared_table(owner, name, [&] {
      const auto& values = make();
      return upload(std::as_bytes(std::span(values)));
    });
  }

  /// Compiles users' code at once, since it may not build or fit. `options` are for the device's compiler.
  std::shared_ptr<const Function> compile(const std::string& source, const std::string& kernel,
                                          const std::vector<std::string>& options, int group_size);

  /// Adds a step, with this share of the instruction's flops and bytes. A launch with no groups is dropped.
  void add(std::string name, Launch launch, double share = 1);
  void add(std::string name, Gemm gemm, double share = 1);
  /// Has `launch` run in each new arena, before any program.
  void initialize(Launch launch) { plan_->initializers.push_back(std::move(launch)); }

  /// A lowering that leaves the instruction to the host says why here, if the user could do something about
  /// it.
  std::string fallback_reason;

 private:
  std::shared_ptr<const Memory> upload(std::span<const std::byte> bytes);
  Pointer shared_table(const std::shared_ptr<const void>& owner, const std::string& name,
                       const std::function<std::shared_ptr<const Memory>()>& make);

  const ir::Instr* instr_;
  runtime::PlanBuilder* builder_;
  DevicePlan* plan_;
  LaunchMerger* merger_;
};

/// Copies between tensors of one shape and size of element. Does nothing if they are the same.
void add_copy(Lowering& gpu, const Placed& from, const Placed& into, double share = 0);
/// Returns the int64 permutation that sorts `keys` along their last axis. It is stable, and NaN is the
/// largest.
Placed add_sort(Lowering& gpu, const Placed& keys, bool descending);

// Each of these handles one family of ops. It returns false, having added nothing, if it has no kernel for
// `instr`, which then runs on the host. Operands may have any layout, and may be empty.
bool lower_elementwise(const ir::Instr& instr, Lowering& gpu);
bool lower_movement(const ir::Instr& instr, Lowering& gpu);
bool lower_ordering(const ir::Instr& instr, Lowering& gpu);
bool lower_resampling(const ir::Instr& instr, Lowering& gpu);
bool lower_fft(const ir::Instr& instr, Lowering& gpu);
bool lower_lines(const ir::Instr& instr, Lowering& gpu);
bool lower_products(const ir::Instr& instr, Lowering& gpu);
bool lower_windows(const ir::Instr& instr, Lowering& gpu);
bool lower_attention(const ir::Instr& instr, Lowering& gpu);
bool lower_sparse(const ir::Instr& instr, Lowering& gpu);
bool lower_inference(const ir::Instr& instr, Lowering& gpu);
bool lower_classifiers(const ir::Instr& instr, Lowering& gpu);
bool lower_decode(const ir::Instr& instr, Lowering& gpu);
bool lower_labelling(const ir::Instr& instr, Lowering& gpu);
bool lower_scalars(const ir::Instr& instr, Lowering& gpu);
bool lower_region_align(const ir::Instr& instr, Lowering& gpu);
bool lower_suppression(const ir::Instr& instr, Lowering& gpu);
bool lower_vertices(const ir::Instr& instr, Lowering& gpu);

bool has_attention_kernel(const ir::Instr& instr);

}  // namespace plait::gpu
