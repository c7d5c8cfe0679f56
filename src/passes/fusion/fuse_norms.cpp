// A match starts where lines are divided by their deviation, and works back to their sums.
#include "base/shape.hpp"
#include "ops/norm.hpp"
#include "passes/match.hpp"
#include "passes/passes.hpp"

namespace plait::passes {
namespace {

using ops::Function;

/// The lines of a tensor that a sum runs along. Several axes have been merged into one by then.
struct Lines {
  Shape shape;
  int axis;
  bool operator==(const Lines&) const = default;

  /// Whether `view` repeats a value for each line, in order, all along that line.
  bool is_spread(const ir::Object& view) const {
    const ir::Layout each = ir::Layout::row_major(splice(shape, axis, axis + 1, {1}));
    return view.layout().size() == element_count(shape) &&
           view.layout().reshape(shape) == each.broadcast_to(shape);
  }

  bool are_same(const ir::Object& a, const ir::Object& b) const {
    const std::optional<ir::Layout> layout = a.layout().reshape(shape);
    return &a.bag() == &b.bag() && layout && layout == b.layout().reshape(shape);
  }
};

struct Mean {
  Lines lines;
  ir::Object* of;
};

std::optional<Mean> as_mean(Match& match, const ir::Instr* instr) {
  const auto scaling = as_scaling(instr);
  const ir::Instr* sum = scaling ? match.source(*scaling->value) : nullptr;
  const auto* op = sum != nullptr ? ops::op_of<ops::Reduce>(*sum) : nullptr;
  if (!scaling || op == nullptr || op->kind() != ops::Reduce::Kind::sum) return std::nullopt;
  const Shape& shape = sum->operand(0).shape();
  const double exact = 1 / static_cast<double>(shape[op->axis()]);
  const double rounded = sum->result().dtype() == DType::float32 ? static_cast<float>(exact) : exact;
  if (scaling->number != exact && scaling->number != rounded) return std::nullopt;
  return Mean{{shape, op->axis()}, &sum->operand(0)};
}

/// `v`, if `instr` computes the square root of it, or else the reciprocal of that if `inverse`.
const ir::Object* under_root(Match& match, const ir::Instr* instr, bool inverse) {
  if (!inverse) return function_of(instr) == Function::sqrt ? &instr->operand(0) : nullptr;
  if (const auto power = with_number(instr, Function::pow))
    return power->number == -0.5 ? power->value : nullptr;
  if (function_of(instr) != Function::div || uniform_value(instr->operand(0)) != 1) return nullptr;
  return under_root(match, match.source(instr->operand(1)), false);
}

/// `x`, if `value` is that less the mean of each of its lines.
const ir::Object* before_centering(Match& match, const ir::Object& value, const Lines& lines) {
  const ir::Instr* difference = match.source(value, Function::sub);
  if (difference == nullptr || !lines.is_spread(difference->operand(1))) return nullptr;
  const std::optional<Mean> mean = as_mean(match, match.writer(difference->operand(1)));
  return mean && mean->lines == lines && lines.are_same(*mean->of, difference->operand(0)) ? mean->of
                                                                                           : nullptr;
}

/// Takes in the use of `last`, if that applies `function` with a vector along the lines.
bool absorb_vector(Match& match, ir::Instr*& last, Function function, const Lines& lines,
                   std::vector<ir::Object*>& operands) {
  const std::optional<Use> use = match.use(*last);
  if (!use || function_of(use->instr) != function) return false;
  const ir::Object& vector = use->other_operand();
  const std::optional<ir::Layout> layout = vector.layout().reshape(lines.shape);
  if (!layout || !varies_only_along(*layout, lines.axis)) return false;
  operands.push_back(&match.module().create_object(vector.bag(), line_along(*layout, lines.axis)));
  last = use->instr;
  return true;
}

/// The operand `slot` of `instr` may be the deviation, or its reciprocal if `inverse`.
bool fuse_at(Match& match, ir::Instr& instr, std::size_t slot, bool inverse) {
  const ir::Object& deviation = instr.operand(slot);
  if (deviation.layout().size() <= deviation.bag().size()) return false;
  const ir::Object* padded = under_root(match, match.writer(deviation), inverse);
  const auto variance = with_number(padded != nullptr ? match.source(*padded) : nullptr, Function::add);
  if (!variance || variance->number < 0) return false;
  const std::optional<Mean> mean = as_mean(match, match.source(*variance->value));
  if (!mean || !mean->lines.is_spread(deviation)) return false;
  const ir::Instr* square = match.source(*mean->of, Function::mul);
  if (square == nullptr || !same_view(square->operand(0), square->operand(1))) return false;

  // Some exporters take the mean off twice: once for the variance, and once for the result.
  const Lines& lines = mean->lines;
  const ir::Object* x = before_centering(match, instr.operand(1 - slot), lines);
  const ir::Object* measured = before_centering(match, square->operand(0), lines);
  ops::Norm::Form form{lines.axis, variance->number, x != nullptr && measured != nullptr};
  if (!form.centers) {
    x = &instr.operand(1 - slot);
    measured = &square->operand(0);
  }
  if (!lines.are_same(*x, *measured)) return false;

  std::vector<ir::Object*> operands = {reshaped(match.module(), *x, lines.shape)};
  ir::Instr* last = &instr;
  form.scale = absorb_vector(match, last, Function::mul, lines, operands);
  form.bias = absorb_vector(match, last, Function::add, lines, operands);
  return match.replace(*last, std::make_shared<ops::Norm>(form), operands, lines.shape);
}

bool match_norm(Match& match, ir::Instr& instr) {
  const std::optional<Function> function = function_of(&instr);
  if (function == Function::div) return fuse_at(match, instr, 1, false);
  return function == Function::mul && (fuse_at(match, instr, 1, true) || fuse_at(match, instr, 0, true));
}

}  // namespace

void fuse_norms(ir::Module& module, const Target& /*target*/) { fuse_each(module, match_norm); }

}  // namespace plait::passes
