// float16 overflows at 65504, which the square of 256 passes. So it is a format for storage only: each
// float16 temporary gets a float32 twin, which arithmetic reads and writes instead. The temporary itself is
// kept for what needs its bits, such as an output, a variable or a vertex.
#include <algorithm>

#include "ir/broadcast.hpp"
#include "ir/table.hpp"
#include "ops/indexing.hpp"
#include "ops/lengths.hpp"
#include "ops/movement.hpp"
#include "ops/narrow.hpp"
#include "ops/pad.hpp"
#include "passes/match.hpp"
#include "passes/passes.hpp"

namespace plait::passes {
namespace {

using ops::Elementwise;
using ops::Function;
using ops::op_of;

bool is_half(const ir::Object* object) { return object->dtype() == DType::float16; }

/// Whether it only moves or orders elements, and takes those of any type.
bool rearranges(const ir::Instr& instr) {
  return instr.as<ir::Copy>() != nullptr || op_of<ops::Concat>(instr) != nullptr ||
         op_of<ops::Gather>(instr) != nullptr || op_of<ops::Scatter>(instr) != nullptr ||
         op_of<ops::Sort>(instr) != nullptr || op_of<ops::Pad>(instr) != nullptr ||
         op_of<ops::Mask>(instr) != nullptr || op_of<ops::Append>(instr) != nullptr ||
         op_of<ops::Repack>(instr) != nullptr;
}

class Widener {
 public:
  explicit Widener(ir::Module& module) : module_(&module) {}

  void visit(ir::Instr& instr) {
    if (op_of<ops::Narrow>(instr) != nullptr) return replace_narrow(instr);
    if (std::ranges::none_of(instr.operands(), is_half)) return;
    const bool reads_twin = std::ranges::any_of(
        instr.operands(), [&](const ir::Object* x) { return twins_[x->bag()] != nullptr; });
    const std::optional<Function> function = function_of(&instr);
    if (function == Function::cast) {
      if (reads_twin) cast_from_twin(instr);
    } else if (function) {
      const DType dtype = is_half(&instr.result()) ? DType::float32 : instr.result().dtype();
      widen(instr, std::make_shared<Elementwise>(*function, dtype));
    } else if (reads_twin && rearranges(instr) && instr.result().bag().kind() == Kind::temporary) {
      const auto* eval = instr.as<ir::Eval>();
      widen(instr, eval != nullptr ? eval->op() : nullptr);
    }
  }

  void erase_unread_roundings() const {
    for (ir::Instr* rounding : roundings_) {
      if (rounding->result().bag().readers().empty()) rounding->erase();
    }
  }

 private:
  /// Puts `op`, or a Copy if that is null, in front of `position`.
  ir::Instr& insert(ir::Instr& position, std::shared_ptr<const ir::Op> op,
                    const std::vector<ir::Object*>& operands, ir::Object& result) const {
    if (op != nullptr) return insert_eval(*module_, position, position, std::move(op), operands, result);
    ir::Copy& copy = module_->create_copy(*operands[0], result);
    copy.label = position.label;
    position.parent()->insert(&position, copy);
    return copy;
  }

  ir::Instr& insert_cast(ir::Instr& position, ir::Object& from, ir::Object& into) const {
    return insert(position, std::make_shared<Elementwise>(Function::cast, into.dtype()), {&from}, into);
  }

  /// The float32 value of `x`, which `reader` reads.
  ir::Object& wide_operand(ir::Instr& reader, const ir::Object& x) {
    if (ir::Bag* twin = twins_[x.bag()]) return module_->create_object(*twin, x.layout());
    const ir::Layout once = ir::without_repeats(x.layout());
    ir::Object& wide = module_->create_temporary(DType::float32, ir::Layout::row_major(once.shape));
    insert_cast(reader, module_->create_object(x.bag(), once), wide);
    return module_->create_object(wide.bag(), wide.layout().broadcast_to(x.shape()));
  }

  /// Room for the float32 value of `result`. A twin has the layout of its temporary.
  ir::Object& wide_result(const ir::Object& result) const {
    const bool is_temporary = result.bag().kind() == Kind::temporary;
    return module_->create_temporary(DType::float32,
                                     is_temporary ? result.layout() : ir::Layout::row_major(result.shape()));
  }

  /// Replaces `instr` with the rounding of `wide` to its result.
  void finish(ir::Instr& instr, const ir::Object& wide) {
    ir::Object& result = instr.result();
    ir::Instr& rounding = insert_cast(instr, module_->create_object(wide.bag(), wide.layout()), result);
    instr.erase();
    if (result.bag().kind() != Kind::temporary) return;
    twins_[result.bag()] = &wide.bag();
    roundings_.push_back(&rounding);
  }

  void widen(ir::Instr& instr, std::shared_ptr<const ir::Op> op) {
    std::vector<ir::Object*> operands = operands_of(instr);
    for (ir::Object*& operand : operands) {
      if (is_half(operand)) operand = &wide_operand(instr, *operand);
    }
    if (!is_half(&instr.result())) {
      insert(instr, std::move(op), operands, instr.result());
      return instr.erase();
    }
    ir::Object& wide = wide_result(instr.result());
    insert(instr, std::move(op), operands, wide);
    finish(instr, wide);
  }

  void replace_narrow(ir::Instr& instr) {
    const ir::Object& wide = instr.operand(0);
    if (wide.bag().kind() == Kind::temporary && wide.layout() == instr.result().layout())
      return finish(instr, wide);
    widen(instr, nullptr);
  }

  void cast_from_twin(ir::Instr& instr) {
    ir::Object& wide = wide_operand(instr, instr.operand(0));
    ir::Object& result = instr.result();
    if (result.dtype() != DType::float32) return instr.set_operand(0, &wide);
    // The readers view the twin itself where they can, so that the passes that fuse find nothing in between.
    if (!is_malleable(result.bag()) || !move_views(result, wide.bag(), wide.layout()))
      insert(instr, nullptr, {&wide}, result);
    instr.erase();
  }

  ir::Module* module_;
  ir::Table<ir::Bag*> twins_;
  std::vector<ir::Instr*> roundings_;
};

}  // namespace

void widen_float16(ir::Module& module, const Target& /*target*/) {
  Widener widener(module);
  for (ir::Instr* instr : module.instructions()) widener.visit(*instr);
  widener.erase_unread_roundings();
}

}  // namespace plait::passes
