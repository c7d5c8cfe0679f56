// GELU, SiLU and hard swish are each x times a curve of x. Exporters order and group the factors in every
// way, so the match goes by the coefficients that they come to.
#include <array>
#include <numbers>

#include "passes/match.hpp"
#include "passes/passes.hpp"

namespace plait::passes {
namespace {

using ops::Function;

/// Coefficients, from the constant term.
using Cubic = std::array<double, 4>;

std::optional<Cubic> product_of(const Cubic& a, const Cubic& b) {
  Cubic product{};
  for (std::size_t i = 0; i < a.size(); ++i) {
    for (std::size_t j = 0; j < b.size(); ++j) {
      if (a[i] * b[j] == 0) continue;
      if (i + j >= product.size()) return std::nullopt;
      product[i + j] += a[i] * b[j];
    }
  }
  return product;
}

/// `value` as a polynomial in `x`. Only positive constants are taken, so that no infinities can cancel.
std::optional<Cubic> as_cubic(Match& match, const ir::Object& value, const ir::Object& x, int depth = 6) {
  if (same_view(value, x)) return Cubic{0, 1};
  if (const double number = uniform_value(value); number > 0) return Cubic{number};
  const ir::Instr* instr = depth > 0 ? match.source(value) : nullptr;
  if (const auto scaling = as_scaling(instr); scaling && scaling->number > 0) {
    const std::optional<Cubic> inner = as_cubic(match, *scaling->value, x, depth - 1);
    return inner ? product_of(*inner, {scaling->number}) : std::nullopt;
  }
  const std::optional<Function> function = function_of(instr);
  if (function != Function::add && function != Function::mul) return std::nullopt;
  std::optional<Cubic> a = as_cubic(match, instr->operand(0), x, depth - 1);
  const std::optional<Cubic> b = a ? as_cubic(match, instr->operand(1), x, depth - 1) : std::nullopt;
  if (!a || !b) return std::nullopt;
  if (function == Function::mul) return product_of(*a, *b);
  std::ranges::transform(*a, *b, a->begin(), std::plus());
  return a;
}

/// `fused(x)` is `x * (slope * curve(argument(x)) + offset)`. A `minimum` stands for a clamp to [0, 1].
struct Spelling {
  Function curve;
  Function fused;
  Cubic argument;
  double slope;
  double offset;
};

constexpr double kRate = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr std::array kSpellings = {
    Spelling{Function::erf, Function::gelu, {0, 1 / std::numbers::sqrt2}, 0.5, 0.5},
    Spelling{Function::tanh, Function::gelu_tanh, {0, kRate, 0, 0.044715 * kRate}, 0.5, 0.5},
    Spelling{Function::sigmoid, Function::gelu_tanh, {0, 2 * kRate, 0, 0.08943 * kRate}, 1, 0},
    Spelling{Function::sigmoid, Function::silu, {0, 1}, 1, 0},
    Spelling{Function::minimum, Function::hard_swish, {0.5, 1.0 / 6}, 1, 0},
};

/// What the curve is applied to, and its height. A clamp to [0, h] is h times that of the argument over h to
/// [0, 1].
std::optional<WithNumber> argument_of(Match& match, const ir::Instr& curve) {
  if (function_of(&curve) != Function::minimum) return WithNumber{&curve.operand(0), 1};
  const auto top = with_number(&curve, Function::minimum);
  if (!top || !is_invertible(top->number) || top->number < 0) return std::nullopt;
  const auto bottom = with_number(match.source(*top->value), Function::maximum);
  if (!bottom || bottom->number != 0) return std::nullopt;
  return WithNumber{bottom->value, top->number};
}

bool match_spelling(Match& match, const ir::Instr& curve, const Spelling& spelling) {
  const std::optional<WithNumber> argument = argument_of(match, curve);
  if (!argument) return false;

  double slope = argument->number;
  double offset = 0;
  const auto scale_by = [&](double factor) {
    slope *= factor;
    offset *= factor;
  };
  std::optional<Use> use = match.use(curve);
  for (; use; use = match.use(*use->instr)) {
    if (const auto scaling = as_scaling(use->instr)) {
      scale_by(scaling->number);
    } else if (const auto sum = with_number(use->instr, Function::add); sum && offset == 0) {
      offset = sum->number;
    } else {
      break;
    }
  }
  if (!use || function_of(use->instr) != Function::mul) return false;

  const auto is_argument = [&](const ir::Object& x) {
    const std::optional<Cubic> cubic = as_cubic(match, *argument->value, x);
    return cubic && std::ranges::equal(*cubic, *product_of(spelling.argument, {argument->number}), is_about);
  };
  ir::Object* x = &use->other_operand();
  if (!is_argument(*x)) {
    const auto scaling = as_scaling(match.source(*x));
    if (!scaling || !is_argument(*scaling->value)) return false;
    x = scaling->value;
    scale_by(scaling->number);
  }
  if (!is_about(slope, spelling.slope)) {
    use = match.use(*use->instr);
    const auto scaling = as_scaling(use ? use->instr : nullptr);
    if (!use || !scaling) return false;
    scale_by(scaling->number);
  }
  return is_about(slope, spelling.slope) && offset == spelling.offset &&
         match.replace(*use->instr, std::make_shared<ops::Elementwise>(spelling.fused, DType::float32), {x},
                       x->shape());
}

}  // namespace

void fuse_gelu(ir::Module& module, const Target& /*target*/) {
  fuse_each(module, [](Match& match, const ir::Instr& curve) {
    // The constants are known only to the precision of float32.
    return curve.result().dtype() == DType::float32 &&
           std::ranges::any_of(kSpellings, [&](const Spelling& spelling) {
             return function_of(&curve) == spelling.curve && match_spelling(match, curve, spelling);
           });
  });
}

}  // namespace plait::passes
