// The time of element-wise work is its trips through memory, and for scalars its steps. Nearby instructions
// that loop over the same elements can share one of either.
#include <algorithm>
#include <array>
#include <ranges>

#include "ops/sparse.hpp"
#include "passes/loop_nest.hpp"
#include "passes/passes.hpp"

namespace plait::passes {
namespace {

/// So many instructions that are not members end the search for more.
constexpr std::size_t kLookAhead = 32;

/// Finds the members of the nest that begins at one instruction.
class Gathering {
 public:
  Gathering(ir::Instr& first, LoopNest nest)
      : first_(&first), size_(LoopNest::size_of(first)), nest_(std::move(nest)) {}

  void fuse(ir::Module& module) {
    for (ir::Instr* next = first_->next(); next != nullptr && is_pure(*next) && passed_.size() < kLookAhead;
         next = next->next()) {
      if (LoopNest::size_of(*next) != size_ || !nest_.serves(*next) || !take(*next)) passed_.push_back(next);
    }
    if (nest_.count() == 1) return;
    for (ir::Instr* instr : hoisted_) first_->parent()->insert(first_, *instr);
    nest_.fuse(module);
  }

 private:
  /// Whatever `instr` waits for must join too, or else move in front of the nest.
  bool take(ir::Instr& instr) {
    std::vector<ir::Instr*> awaited = {&instr};
    Footprint later(instr);
    for (ir::Instr* other : std::views::reverse(passed_)) {
      const Footprint earlier(*other);
      if (earlier.can_swap_with(later)) continue;
      awaited.push_back(other);
      later.add(earlier);
    }
    if (awaited.size() == 1) return nest_.add(instr);

    LoopNest larger = nest_;
    std::vector<ir::Instr*> hoisted = hoisted_;
    for (ir::Instr* each : std::views::reverse(awaited)) {
      if (LoopNest::size_of(*each) == size_ && larger.add(*each)) continue;
      if (each == &instr || !larger.is_independent_of(*each)) return false;
      hoisted.push_back(each);
    }
    nest_ = std::move(larger);
    hoisted_ = std::move(hoisted);
    std::erase_if(passed_, [&](const ir::Instr* other) { return std::ranges::count(awaited, other) > 0; });
    return true;
  }

  ir::Instr* first_;
  std::int64_t size_;
  LoopNest nest_;
  std::vector<ir::Instr*> passed_;
  std::vector<ir::Instr*> hoisted_;
};

/// A reduction of everything sees a flat vector, as which an expression on slices or broadcasts cannot be
/// written. So it first reduces the expression's rows.
void reduce_by_rows(ir::Module& module, ir::Instr& instr, const ops::Reduce& op) {
  const ir::Object& terms = instr.operand(0);
  if (instr.result().layout().size() != 1 || !is_malleable(terms.bag()) || !is_in_order(terms)) return;
  const ir::Instr& writer = *terms.bag().writers().front();
  const auto is_flat = [&](const ir::Object* operand) {
    return operand->layout().reshape(terms.shape()).has_value();
  };
  if (ops::op_of<ops::Elementwise>(writer) == nullptr || std::ranges::all_of(writer.operands(), is_flat))
    return;

  const ir::Layout& rows = writer.result().layout();
  Shape shape = rows.shape;
  std::vector<int> order = rows.order();
  std::erase_if(order, [&](int axis) { return shape[axis] == 1; });
  shape[order.back()] = 1;
  ir::Object& totals = module.create_temporary(terms.dtype(), ir::Layout::row_major(shape));
  insert_eval(module, instr, instr, std::make_shared<ops::Reduce>(op.kind(), order.back()),
              {&module.create_object(terms.bag(), rows)}, totals);
  Shape flat = terms.shape();
  flat[op.axis()] = totals.bag().size();
  instr.set_operand(0, &module.create_object(totals.bag(), ir::Layout::row_major(flat)));
}

}  // namespace

void fuse_vectors(ir::Module& module, const Target& target) {
  if (target.keeps_variables) return;
  for (ir::Instr* instr : module.instructions()) {
    if (const auto* op = ops::op_of<ops::Reduce>(*instr); op != nullptr && LoopNest::size_of(*instr) > 0)
      reduce_by_rows(module, *instr, *op);
  }
  // Products go first, since each must begin its nest. Scalars go last, since merging them would make loops
  // wait for each other.
  std::array<std::vector<ir::Instr*>, 3> turns;
  for (ir::Instr* instr : module.instructions()) {
    const std::int64_t size = LoopNest::size_of(*instr);
    if (size == 1) turns[2].push_back(instr);
    if (size > 1) turns[ops::op_of<ops::SparseProduct>(*instr) != nullptr ? 0 : 1].push_back(instr);
  }
  for (const std::vector<ir::Instr*>& turn : turns) {
    for (ir::Instr* instr : turn) {
      if (LoopNest nest; instr->parent() != nullptr && nest.add(*instr))
        Gathering(*instr, std::move(nest)).fuse(module);
    }
  }
}

}  // namespace plait::passes
