// Ops that stand for several primitives, and the way back to those.
#pragma once

#include <memory>
#include <vector>

#include "ops/function.hpp"
#include "ops/reduce.hpp"

namespace plait::ops {

/// Writes out primitives in front of an instruction. Each call returns a new value.
class Primitives {
 public:
  Primitives(ir::Module& module, ir::Instr& position) : module_(&module), position_(&position) {}

  ir::Object& apply(const std::shared_ptr<const ir::Op>& op, const std::vector<ir::Object*>& operands) const;
  /// The operands are broadcast to the shape of the first.
  ir::Object& map(Function function, const std::vector<ir::Object*>& operands) const;
  ir::Object& map(Function function, ir::Object& x, double number) const;
  ir::Object& reduce(Reduce::Kind kind, ir::Object& x, int axis) const;
  ir::Object& softmax(ir::Object& x, int axis) const;
  /// A row-major copy.
  ir::Object& copy(ir::Object& x) const;

  ir::Object& constant(DType dtype, double number) const;
  /// The int64 positions along `axis`, broadcast to `shape`.
  ir::Object& positions(const Shape& shape, int axis) const;
  ir::Object& view(const ir::Object& x, ir::Layout layout) const;

 private:
  ir::Module* module_;
  ir::Instr* position_;
};

/// An op with one result, for which a back end need have no kernel.
class Fused : public ir::Op {
 public:
  /// Computes the same from simpler ops, the last of which gives the result, in any shape.
  virtual void decompose(const Primitives& primitives, std::span<ir::Object* const> operands) const = 0;
};

/// Whether `instr` applies a Fused op or a Softmax.
bool is_fused(const ir::Instr& instr);

/// Replaces such an instruction with simpler ones, which may be fused in their turn.
void decompose(ir::Module& module, ir::Instr& instr);

}  // namespace plait::ops
