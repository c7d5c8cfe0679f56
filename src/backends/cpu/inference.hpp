// The lowerings of message passing and of table contraction. Every operand and result of these is row-major.
#pragma once

#include "backends/cpu/lowerings.hpp"
#include "kernels/inference.hpp"
#include "ops/contraction.hpp"
#include "ops/forward_backward.hpp"
#include "ops/labelling.hpp"

namespace plait::cpu {

[[gnu::cold]] void lower_pack_unaries(const ir::Instr& instr, const ops::PackUnaries& op,
                                      PlanBuilder& builder);
[[gnu::cold]] void lower_send_messages(const ir::Instr& instr, const ops::SendMessages& op,
                                       PlanBuilder& builder);
[[gnu::cold]] void lower_sweep_tree(const ir::Instr& instr, const ops::SweepTree& op, PlanBuilder& builder);
[[gnu::cold]] void lower_update_beliefs(const ir::Instr& instr, const ops::UpdateBeliefs& op,
                                        PlanBuilder& builder);
[[gnu::cold]] void lower_change_domain(const ir::Instr& instr, const ops::ChangeDomain& op,
                                       PlanBuilder& builder);
[[gnu::cold]] void lower_marginals(const ir::Instr& instr, const ops::Marginals& op, PlanBuilder& builder);
[[gnu::cold]] void lower_reweight_messages(const ir::Instr& instr, const ops::ReweightMessages& op,
                                           PlanBuilder& builder);
[[gnu::cold]] void lower_choose_labels(const ir::Instr& instr, const ops::ChooseLabels& op,
                                       PlanBuilder& builder);
[[gnu::cold]] void lower_contract(const ir::Instr& instr, const ops::Contract& op, PlanBuilder& builder);
[[gnu::cold]] void lower_forward_backward(const ir::Instr& instr, const ops::ForwardBackward& op,
                                          PlanBuilder& builder);

/// A tensor with a row for each case.
template <class T>
class Cases {
 public:
  Cases(PlanBuilder& builder, const ir::Object& object)
      : origin_(builder.place(object).origin()), size_(object.shape().size() > 1 ? object.shape()[1] : 1) {}

  T* at(const Frame& frame, std::int64_t index) const { return frame.at<T>(origin_) + index * size_; }

 private:
  Address origin_;
  std::int64_t size_;
};

/// Lets kernels update a result in place, which begins as this operand.
void carry_over(PlanBuilder& builder, const ir::Object& operand, const ir::Object& result);

/// Adds a step that calls `work(frame, case, part)` for each of the `parts` of each case. A case takes about
/// `cycles`.
template <class Work>
void add_batch_step(PlanBuilder& builder, runtime::Step step, std::int64_t cases, std::int64_t parts,
                    double cycles, const Work& work) {
  step.tasks = task_count(builder, cycles * static_cast<double>(cases), cases * parts);
  step.run = [=, tasks = step.tasks](const Frame& frame, std::int64_t task) {
    const Range items = part_of(cases * parts, tasks, task);
    for (std::int64_t item = items.begin; item < items.end; ++item) work(frame, item / parts, item % parts);
  };
  builder.add(std::move(step));
}

}  // namespace plait::cpu
