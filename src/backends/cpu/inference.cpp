#include "backends/cpu/inference.hpp"

namespace plait::cpu {
namespace {

bool is_plain(const ir::Object* object) { return is_row_major(object->layout()); }

template <class Op>
bool lower_as(const ir::Instr& instr, PlanBuilder& builder,
              void (*lower)(const ir::Instr&, const Op&, PlanBuilder&)) {
  const Op* op = ops::op_of<Op>(instr);
  if (op == nullptr || !std::ranges::all_of(instr.operands(), is_plain) ||
      !std::ranges::all_of(instr.results(), is_plain)) {
    return false;
  }
  lower(instr, *op, builder);
  return true;
}

}  // namespace

void carry_over(PlanBuilder& builder, const ir::Object& operand, const ir::Object& result) {
  const Placed from = builder.place(operand);
  const Placed into = builder.place(result);
  if (from.origin().region != into.origin().region || from.origin().offset != into.origin().offset)
    add_copy(builder, from, into, 0);
}

bool lower_inference(const ir::Instr& instr, PlanBuilder& builder) {
  return lower_as(instr, builder, lower_send_messages) || lower_as(instr, builder, lower_update_beliefs) ||
         lower_as(instr, builder, lower_change_domain) || lower_as(instr, builder, lower_marginals) ||
         lower_as(instr, builder, lower_pack_unaries) || lower_as(instr, builder, lower_contract) ||
         lower_as(instr, builder, lower_sweep_tree) || lower_as(instr, builder, lower_forward_backward) ||
         lower_as(instr, builder, lower_reweight_messages) || lower_as(instr, builder, lower_choose_labels);
}

}  // namespace plait::cpu
