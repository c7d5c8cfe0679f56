// Finding a formula that is spread over several instructions, and putting one in their place.
//
// Exporters reshape freely between the steps of a formula. So a match follows values that are read "in
// order": whole and row-major, in any shape.
#pragma once

#include <functional>

#include "passes/rewrite.hpp"

namespace plait::passes {

/// The function, if `instr` only applies one. It may be null.
std::optional<ops::Function> function_of(const ir::Instr* instr);

/// Whether both are the same elements in the same places.
inline bool same_view(const ir::Object& a, const ir::Object& b) {
  return &a.bag() == &b.bag() && a.layout() == b.layout();
}

/// A tensor, and a number that is applied to all of it.
struct WithNumber {
  ir::Object* value;
  double number;
};

/// Matches `function(value, number)`, or a sum or product the other way round. `instr` may be null.
std::optional<WithNumber> with_number(const ir::Instr* instr, ops::Function function);

/// Matches a product or quotient with a number that float32 can invert. The result holds the factor.
std::optional<WithNumber> as_scaling(const ir::Instr* instr);

/// Whether a model's constant is `exact`, as nearly as float32 and a few roundings allow.
bool is_about(double constant, double exact);

/// An attempt at one formula. It remembers the instructions that it has looked at.
class Match {
 public:
  /// The formula lies in the Block of `first`.
  Match(ir::Module& module, const ir::Instr& first) : module_(&module), seen_{&first} {}

  ir::Module& module() const { return *module_; }

  /// The instruction that writes the Bag of `value` in order, however `value` views it; or null.
  const ir::Instr* writer(const ir::Object& value);
  /// The `writer`, if `value` is read in order too.
  const ir::Instr* source(const ir::Object& value);
  /// The `source`, if it applies `function`.
  const ir::Instr* source(const ir::Object& value, ops::Function function);

  /// The only use of the result of `instr`, if that is written and read in order.
  std::optional<Use> use(const ir::Instr& instr);

  /// Has `op` compute the result of `last`, in `shape`, unless something that the formula reads changes on
  /// the way there. Returns whether it has.
  bool replace(ir::Instr& last, std::shared_ptr<const ir::Op> op, const std::vector<ir::Object*>& operands,
               const Shape& shape);

 private:
  ir::Module* module_;
  std::vector<const ir::Instr*> seen_;
};

/// Tries `fuse` on each instruction, and then erases what those that returned true have left dead.
void fuse_each(ir::Module& module, const std::function<bool(Match&, ir::Instr&)>& fuse);

}  // namespace plait::passes
