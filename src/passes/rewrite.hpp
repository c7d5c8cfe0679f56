// Questions and edits that several passes share.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "ops/check.hpp"
#include "ops/elementwise.hpp"
#include "plait/experimental/ir.hpp"

namespace plait::passes {

using Kind = ir::Bag::Kind;

inline bool is_constant(const ir::Object& object) { return object.bag().kind() == Kind::constant; }

inline bool is_temporary(const ir::Object* object) { return object->bag().kind() == Kind::temporary; }

/// Whether it lasts only while a run needs it.
inline bool is_transient(const ir::Bag& bag) {
  return bag.kind() == Kind::temporary || bag.kind() == Kind::shared;
}

/// Whether it is a temporary that is used only through Objects, so that a pass may rearrange or drop it.
inline bool is_malleable(const ir::Bag& bag) {
  return bag.kind() == Kind::temporary && !bag.is_used_directly();
}

/// A list that may be changed, to make another instruction from.
inline std::vector<ir::Object*> operands_of(const ir::Instr& instr) {
  return {instr.operands().begin(), instr.operands().end()};
}

inline bool holds(const std::vector<ir::Bag*>& bags, const ir::Bag& bag) {
  return std::ranges::count(bags, &bag) > 0;
}

inline bool intersect(const std::vector<ir::Bag*>& a, const std::vector<ir::Bag*>& b) {
  return std::ranges::find_first_of(a, b) != a.end();
}

/// Whether it is a view of each element of its Bag, once.
bool covers_bag(const ir::Object& object);

/// Whether it is a row-major view of all of its Bag.
inline bool is_in_order(const ir::Object& object) {
  return object.layout().size() == object.bag().size() &&
         object.layout() == ir::Layout::row_major(object.shape());
}

/// The value of a constant that is the same everywhere; NaN for anything else.
double uniform_value(const ir::Object& object);

/// Whether `number` and its reciprocal are both normal in float32, so that a division can be a product.
inline bool is_invertible(double number) {
  return std::abs(number) >= 0x1p-126 && std::abs(number) <= 0x1p126;
}

/// Whether it is one number that may be denormal, like the guard in `log(p + 1e-38)`. Such a number must not
/// be moved into a product, which may flush it to zero.
bool may_be_denormal_scalar(const ir::Object& object);

/// A new view of `value` in `shape`; null if strides cannot express it.
ir::Object* reshaped(ir::Module& module, const ir::Object& value, const Shape& shape);

/// Whether it only computes its results from what it reads.
inline bool is_pure(const ir::Instr& instr) {
  if (ops::op_of<ops::CheckStatus>(instr) != nullptr) return false;
  return instr.as<ir::Eval>() != nullptr || instr.as<ir::Copy>() != nullptr ||
         instr.as<ir::Shuffle>() != nullptr;
}

/// Whether it is a pure Eval or a Copy that writes only temporaries, so that it may run more or less often.
inline bool only_makes_temporaries(const ir::Instr& instr) {
  return is_pure(instr) && instr.as<ir::Shuffle>() == nullptr &&
         std::ranges::all_of(instr.results(), is_temporary);
}

/// Whether some values of a pure instruction's operands are refused, as an index out of range is.
inline bool can_fail(const ir::Instr& instr) {
  const auto* eval = instr.as<ir::Eval>();
  return eval != nullptr && eval->op()->can_fail();
}

/// Whether it is element-wise or only moves elements, so that redoing it costs about as much as storing it.
bool is_cheap(const ir::Instr& instr);

/// The instruction that later passes are likely to fuse `instr` into, if `instr` is element-wise; or null.
const ir::Instr* fusing_reader(const ir::Instr& instr);

/// The Mask that writes what `value` views, or null.
ir::Instr* mask_behind(const ir::Object& value);

/// Whether `bound-work` needs the instruction as it is: it sums or copies what is masked, or computes a
/// length.
bool concerns_lengths(const ir::Instr& instr);

/// Whether it is a convolution or a pooling.
bool slides_window(const ir::Instr& instr);

/// Whether what `instr` reads is surely unchanged when `later` has run, so that `later` may read it instead.
bool can_be_delayed(const ir::Instr& instr, const ir::Instr& later);

struct Use {
  ir::Instr* instr;
  std::size_t slot;
  /// The operand that is not in `slot`. The instruction must have two.
  ir::Object& other_operand() const { return instr->operand(1 - slot); }
};

/// The one place where the Bag is read, if it is malleable, and there is just one, in the Block that writes
/// it. Not in a concat, into which nothing is fused, and whose operands may be too many to search.
std::optional<Use> sole_use(const ir::Bag& bag);

/// The instruction of the sole use of `result`, if that takes it first, and just as it was written.
ir::Instr* sole_reader(const ir::Object& result);

/// A use by an instruction that applies one element-wise function.
struct FunctionUse : Use {
  ops::Function function;
};

/// The sole use of `result`, if that applies one function to it just as it was written.
std::optional<FunctionUse> sole_function_use(const ir::Object& result);

/// If the only use of `result` is element-wise, and reads it in order, has that work in the result's shape.
/// Exporters flatten a layer's rows for its product, and restore them before the residual.
void lend_shape(ir::Module& module, const ir::Object& result);

/// Whether `layout` repeats the same values along every axis but `axis`.
bool varies_only_along(const ir::Layout& layout, int axis);

/// The line of `layout` along `axis` that starts at its first element, as a vector.
ir::Layout line_along(const ir::Layout& layout, int axis);

/// Moves every view of `pivot`'s Bag into `target`, so that `pivot`, which must cover its Bag, gets `layout`.
/// Does nothing, and returns false, if strides cannot express one of the views there.
bool move_views(const ir::Object& pivot, ir::Bag& target, const ir::Layout& layout);

/// Puts a new Eval in front of `position`, under the label of `origin`.
ir::Eval& insert_eval(ir::Module& module, ir::Instr& position, const ir::Instr& origin,
                      std::shared_ptr<const ir::Op> op, const std::vector<ir::Object*>& operands,
                      ir::Object& result);

}  // namespace plait::passes
