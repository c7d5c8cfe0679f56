// The lowerings of message passing and of table contraction. Every tensor has a row for each case of a batch.
#pragma once

#include "backends/gpu/lowering/lowering.hpp"
#include "ops/contraction.hpp"
#include "ops/factor_marginals.hpp"
#include "ops/forward_backward.hpp"
#include "ops/messages.hpp"

namespace plait::gpu {

/// The operands and results of an instruction, as row-major tensors.
class Rows {
 public:
  Rows(const ir::Instr& instr, Lowering& gpu) : instr_(&instr), gpu_(&gpu) {}

  std::int64_t cases() const { return instr_->result(0).shape()[0]; }
  DType dtype() const { return instr_->operand(0).dtype(); }
  std::size_t operand_count() const { return instr_->operands().size(); }

  Placed read(std::size_t operand) { return gpu_->row_major(instr_->operand(operand)); }
  Placed write(std::size_t result);
  /// Returns a result that starts as a copy of this operand.
  Placed update(std::size_t operand, std::size_t result);
  /// Returns scratch with `size` elements for each case.
  Placed scratch(DType dtype, std::int64_t size) {
    return gpu_->scratch(dtype, Layout::row_major({cases(), size}));
  }

  /// Copies the results that had to be written elsewhere to their places.
  void finish();

 private:
  const ir::Instr* instr_;
  Lowering* gpu_;
  std::vector<std::pair<Placed, Placed>> detours_;
};

/// A MessageGraph's lists on the device, each uploaded when a kernel first takes it.
class MessageTables {
 public:
  MessageTables(const ops::MessageOp& op, Lowering& gpu) : graph_(op.graph()), gpu_(&gpu) {}

  template <class T>
  Pointer list(const std::string& name, const std::vector<T>& values) const {
    return gpu_->table(graph_, name, [&] { return std::span(values); });
  }
  /// Returns a table with an entry for each block of `positions`: its first position if the rest are
  /// consecutive, and otherwise -1.
  Pointer runs(const std::string& name, const std::vector<std::int32_t>& positions) const;

  /// Returns a Kernel with the type and the constants that kernels/message_graph.cl needs.
  static Kernel kernel(std::string_view file, std::string name, DType dtype);
  /// Passes `blocks`, `first_states`, `state_count` and `belief_size`.
  void pass_variables(Kernel& kernel) const;
  /// Passes `priors` and `has_priors`.
  void pass_priors(Kernel& kernel) const;
  /// Declares and passes `groups`, and what a Case in kernels/factors.cl is made of.
  void pass_factors(Kernel& kernel) const;

 private:
  std::shared_ptr<const ops::MessageGraph> graph_;
  Lowering* gpu_;
};

/// How a value is combined over the items of each case: by teams, which each take a part. It does not depend
/// on the number of cases, so neither does the order of a sum.
struct CaseTeams {
  CaseTeams(std::int64_t case_count, std::int64_t items);

  /// Passes `cases`, `parts` and `team_size`.
  Launch launch(Kernel& kernel) const;
  /// Gives each case its largest partial, or if there is a `start`, that plus their sum.
  Launch combine(const Placed& partials, const Placed& active, const Placed& results,
                 std::optional<double> start = {}) const;

  std::int64_t cases;
  std::int64_t team_size;
  std::int64_t parts;
};

/// Consecutive stages of work that take one launch, with `groups` work-groups for each case.
struct Stages {
  std::int64_t first;
  std::int64_t end;
  std::int64_t groups;
};
/// A stage with many work-items is launched by itself. The small stages between those run in one group, with
/// barriers.
std::vector<Stages> launches_of(std::span<const std::int64_t> items);

void add_inference(const ops::SendMessages& op, Rows& rows, Lowering& gpu);
void add_inference(const ops::PackUnaries& op, Rows& rows, Lowering& gpu);
void add_inference(const ops::UpdateBeliefs& op, Rows& rows, Lowering& gpu);
void add_inference(const ops::ChangeDomain& op, Rows& rows, Lowering& gpu);
void add_inference(const ops::Marginals& op, Rows& rows, Lowering& gpu);
void add_inference(const ops::BetheLogZ& op, Rows& rows, Lowering& gpu);
void add_inference(const ops::DecodeAssignment& op, Rows& rows, Lowering& gpu);
void add_inference(const ops::SweepTree& op, Rows& rows, Lowering& gpu);
void add_inference(const ops::FactorMarginals& op, Rows& rows, Lowering& gpu);
void add_inference(const ops::Contract& op, Rows& rows, Lowering& gpu);
void add_inference(const ops::TraceBack& op, Rows& rows, Lowering& gpu);
void add_inference(const ops::ForwardBackward& op, Rows& rows, Lowering& gpu);

/// Each level of a tree waits for the last, at a barrier that takes as long as a hundred edges do on the
/// host.
inline constexpr std::int64_t kMostDepthForEachCase = 1 << 15;
/// Whether there are enough cases for the device to beat the host.
bool suits_device(const ops::ForwardBackward& op, std::int64_t cases, const Lowering& gpu);
bool suits_device(const ops::SweepTree& op, std::int64_t cases, const Lowering& gpu);

}  // namespace plait::gpu
