// Expressions, which three kernels run: alone, with reductions, and after a sparse product.
#pragma once

#include "backends/gpu/lowering/lowering.hpp"
#include "ops/elementwise.hpp"

namespace plait::gpu {

struct Expression {
  /// The one whose order in memory matters most.
  std::size_t largest_operand() const;
  /// Returns how many elements of its widest tensor fill a pack, or 1 if it has too much arithmetic to gain.
  std::int64_t pack_width() const;

  const ops::Elementwise* op;
  std::string name;
  /// Those of a sparse product are not among them.
  std::vector<Placed> operands;
  std::vector<Placed> results;
  /// The elements that a work-item takes at once: along the reductions' axis, or else along the last.
  std::int64_t width = 1;
};

Expression expression_of(const ir::Instr& instr, const ops::Elementwise& op, Lowering& gpu);

/// The text of a reduction's parts.
struct Totals {
  Totals(ops::Reduce::Kind kind, DType terms);

  DType dtype;
  std::string combine;
  std::string identity;
};

/// Declares and passes the tensors, and defines WIDTH, ELEMENT, PACK, BEGIN_TOTALS and END_TOTALS. If the
/// kernel has a `product` of that type in `v0`, its one line is the whole vector.
void write_expression(Kernel& kernel, const Expression& expression, std::optional<DType> product = {});
/// Adds a launch of a kernel that has been given `expression`.
void add_expression(const Expression& expression, Kernel kernel, std::int64_t groups, double share,
                    Lowering& gpu);

/// Returns `expression`, but if there are several `pieces`, each reduction leaves as many totals in scratch.
Expression with_partial_totals(Expression expression, std::int64_t pieces, Lowering& gpu);
/// Finishes the reductions of `whole` from those.
void add_totals(const Expression& partial, const Expression& whole, Lowering& gpu);

/// Runs an expression that has no reduction and no product.
void add_map(Expression expression, double share, Lowering& gpu);
/// Runs an expression that has reductions and no product.
void add_reduction(const Expression& expression, Lowering& gpu);

}  // namespace plait::gpu
