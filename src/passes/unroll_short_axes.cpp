// The differences between all pairs of points are a tensor [n, n, 3], whose last axis is summed and then
// broadcast again. As three tensors [n, n], all of that work has one shape, and so can be one loop that
// stores none of them. Likewise a short vector that is stacked from scalars, such as the slope in a small
// differential equation, stays scalars, all the work on which can be one step.
#include <algorithm>

#include "ir/table.hpp"
#include "ops/movement.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace plait::passes {
namespace {

using ir::Layout;
using ops::Elementwise;
using ops::op_of;

constexpr std::int64_t kLongestUnrolled = 4;
/// A smaller tensor is not worth the extra instructions.
constexpr std::int64_t kLeastUnrolledSize = 4096;
constexpr std::int64_t kLeastRepeats = 8;

class Unroller {
 public:
  explicit Unroller(ir::Module& module) : module_(&module) {}

  bool has_unrolled() const { return has_unrolled_; }

  void visit(ir::Instr& instr) {
    for (std::size_t slot = 0; has_unrolled_ && slot < instr.operands().size(); ++slot) {
      if (ir::Object* component = in_component(instr.operand(slot).bag(), instr.operand(slot).layout()))
        instr.set_operand(slot, component);
    }
    if (stacks_scalars(instr)) {
      unrolled_[instr.result().bag()] = {instr.result().layout(), operands_of(instr)};
      has_unrolled_ = true;
    } else if (op_of<Elementwise>(instr) != nullptr && (reads_unrolled(instr) || pairs_up(instr))) {
      if (is_malleable(instr.result().bag())) unroll(instr);
    } else if (const auto* reduce = op_of<ops::Reduce>(instr); reduce != nullptr && reads_unrolled(instr)) {
      if (reduce->axis() + 1 < instr.result().layout().rank()) {
        unroll(instr);
      } else if (reduce->kind() < ops::Reduce::Kind::argmin) {
        combine(instr, ops::combiner_of(reduce->kind(), instr.result().dtype()));
      }
    }
  }

 private:
  /// A temporary, and its slices along its last axis, which each have a Bag of their own.
  struct Unrolled {
    Layout layout;
    std::vector<ir::Object*> components;
  };

  /// Whether the result is large, and each operand is repeated many times in it.
  static bool pairs_up(const ir::Instr& instr) {
    return instr.result().bag().size() >= kLeastUnrolledSize &&
           std::ranges::all_of(instr.operands(), [&](const ir::Object* operand) {
             return operand->layout().size() >= kLeastRepeats * ops::distinct_size(operand->layout());
           });
  }

  static bool stacks_scalars(const ir::Instr& instr) {
    const auto is_scalar = [](const ir::Object* part) {
      return part->shape() == Shape{1} && (is_temporary(part) || is_constant(*part));
    };
    return op_of<ops::Concat>(instr) != nullptr && is_wide_float(instr.result().dtype()) &&
           is_malleable(instr.result().bag()) && std::ssize(instr.operands()) <= kLongestUnrolled &&
           std::ranges::all_of(instr.operands(), is_scalar);
  }

  /// A few scalars are no reason to split the large tensor that they are broadcast over.
  bool reads_unrolled(const ir::Instr& instr) {
    return has_unrolled_ && std::ranges::any_of(instr.operands(), [&](const ir::Object* operand) {
             return !unrolled_[operand->bag()].components.empty() &&
                    (operand->bag().size() > kLongestUnrolled ||
                     operand->layout().size() <= kLongestUnrolled);
           });
  }

  /// The same view of one component of an unrolled Bag, or null if it is not within one.
  ir::Object* in_component(const ir::Bag& bag, const Layout& view) {
    const auto& [whole, components] = unrolled_[bag];
    if (components.empty()) return nullptr;
    Layout numbers{whole.shape, Shape(whole.rank())};
    numbers.strides.back() = 1;
    const std::optional<Layout> number = view.follow(whole, numbers);
    if (!number || !varies_only_along(*number, -1)) return nullptr;
    const ir::Object& component = *components[number->offset];
    const std::optional<Layout> moved = view.follow(whole, component.layout().broadcast_to(whole.shape));
    return moved ? &module_->create_object(component.bag(), *moved) : nullptr;
  }

  /// The operands at each position of their last axis. Empty if that is too long, or crosses components.
  std::vector<std::vector<ir::Object*>> slices_of(const ir::Instr& instr) {
    const Shape& shape = instr.operand(0).shape();
    if (shape.empty() || shape.back() < 2 || shape.back() > kLongestUnrolled) return {};
    std::vector<std::vector<ir::Object*>> slices(shape.back());
    for (std::int64_t at = 0; at < shape.back(); ++at) {
      for (const ir::Object* operand : instr.operands()) {
        const Layout slice = operand->layout().slice(operand->layout().rank() - 1, at, 1);
        slices[at].push_back(unrolled_[operand->bag()].components.empty()
                                 ? &module_->create_object(operand->bag(), slice)
                                 : in_component(operand->bag(), slice));
        if (slices[at].back() == nullptr) return {};
      }
    }
    return slices;
  }

  ir::Object& component_like(const ir::Object& result) const {
    Shape shape = result.shape();
    shape.back() = 1;
    return module_->create_temporary(result.dtype(), Layout::row_major(shape));
  }

  /// A concat stands in for the result, and is dead code if all its readers find their components.
  void unroll(ir::Instr& instr) {
    std::vector<ir::Object*> components;
    ir::Object& result = instr.result();
    for (const std::vector<ir::Object*>& operands : slices_of(instr)) {
      components.push_back(&component_like(result));
      insert_eval(*module_, instr, instr, instr.as<ir::Eval>()->op(), operands, *components.back());
    }
    if (components.empty()) return;
    std::vector<ir::Object*> parts = components;
    for (ir::Object*& part : parts) part = &module_->create_object(part->bag(), part->layout());
    insert_eval(*module_, instr, instr, std::make_shared<ops::Concat>(result.layout().rank() - 1), parts,
                result);
    if (op_of<Elementwise>(instr) != nullptr)
      unrolled_[result.bag()] = {result.layout(), std::move(components)};
    instr.erase();
    has_unrolled_ = true;
  }

  /// Writes out a reduction of the last axis.
  void combine(ir::Instr& instr, ops::Function function) {
    const std::vector<std::vector<ir::Object*>> slices = slices_of(instr);
    if (slices.empty()) return;
    ir::Object* total = slices[0][0];
    for (std::size_t at = 1; at < slices.size(); ++at) {
      ir::Object& next = at + 1 < slices.size() ? component_like(instr.result()) : instr.result();
      insert_eval(*module_, instr, instr, std::make_shared<Elementwise>(function, next.dtype()),
                  {total, slices[at][0]}, next);
      total = &module_->create_object(next.bag(), next.layout());
    }
    instr.erase();
  }

  ir::Module* module_;
  ir::Table<Unrolled> unrolled_;
  bool has_unrolled_ = false;
};

}  // namespace

void unroll_short_axes(ir::Module& module, const Target& target) {
  if (target.keeps_variables) return;
  Unroller unroller(module);
  for (ir::Instr* instr : module.instructions()) unroller.visit(*instr);
  if (unroller.has_unrolled()) remove_dead_code(module, target);
}

}  // namespace plait::passes
