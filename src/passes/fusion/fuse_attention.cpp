// A match starts at the product of queries and keys. Whatever is then done to the scores, one function at a
// time, is kept as it was written, so that masks of every kind mean what they meant.
#include "ops/attention.hpp"
#include "ops/product.hpp"
#include "passes/match.hpp"
#include "passes/passes.hpp"

namespace plait::passes {
namespace {

using ops::Attention;
using ops::Function;

/// A scale, a soft cap of three functions, a bias by position and two masks come to seven.
constexpr std::size_t kMostAdjustments = 8;

/// A product that is not a layer's: constant weights are better packed once.
bool multiplies_activations(const ir::Instr& instr) {
  const auto* product = ops::op_of<ops::MatMul>(instr);
  return product != nullptr && instr.operands().size() == 2 && !product->epilogue().clamps() &&
         !is_constant(instr.operand(1));
}

/// What `value` was before it was scaled, and the factor; or else itself and 1.
WithNumber unscaled(Match& match, ir::Object& value) {
  const ir::Instr* writer = sole_use(value.bag()) ? match.writer(value) : nullptr;
  const auto scaling = as_scaling(writer);
  if (!scaling) return {&value, 1};
  const auto layout = value.layout().follow(writer->result().layout(), scaling->value->layout());
  if (!layout) return {&value, 1};
  return {&match.module().create_object(scaling->value->bag(), *layout), scaling->number};
}

/// The `where` that replaces NaN among the results of `softmax` with zero, if that is all they are used for.
const ir::Instr* nan_guard(Match& match, const ir::Instr& softmax) {
  const ir::Object& weights = softmax.result();
  const std::vector<ir::Instr*> readers = weights.bag().readers();
  const auto guard = std::ranges::find(readers, Function::where, function_of);
  if (readers.size() != 2 || guard == readers.end() || (*guard)->parent() != softmax.parent() ||
      match.source(weights) == nullptr)
    return nullptr;

  const ir::Instr* negation = match.source((*guard)->operand(0), Function::logical_not);
  const ir::Instr* test =
      match.source((negation != nullptr ? negation : *guard)->operand(0), Function::equal);
  const std::size_t kept = negation != nullptr ? 2 : 1;
  const bool clears_nan =
      test != nullptr && same_view(test->operand(0), weights) && same_view(test->operand(1), weights) &&
      same_view((*guard)->operand(kept), weights) && uniform_value((*guard)->operand(3 - kept)) == 0;
  return clears_nan ? *guard : nullptr;
}

bool has_same_matrices(const Shape& a, const Shape& b) {
  return a.size() >= 2 && std::equal(a.end() - 2, a.end(), b.end() - 2);
}

bool match_attention(Match& match, const ir::Instr& product) {
  if (!multiplies_activations(product)) return false;
  Attention::Form form;
  std::vector<ir::Object*> operands(Attention::kFirstOther);

  // Some models merge batch and heads for the products, and part them for the mask. The op has them apart.
  Shape scores = product.result().shape();
  std::optional<Use> use = match.use(product);
  for (; use; use = match.use(*use->instr)) {
    const std::optional<Function> function = function_of(use->instr);
    if (!function) break;
    const ir::Object& result = use->instr->result();
    if (function == Function::cast || result.dtype() != product.result().dtype() ||
        form.adjustments.size() == kMostAdjustments)
      return false;
    form.adjustments.push_back({*function, static_cast<int>(use->slot)});
    for (std::size_t slot = 0; slot < use->instr->operands().size(); ++slot) {
      if (slot != use->slot) operands.push_back(&use->instr->operand(slot));
    }
    if (result.shape().size() > scores.size() && has_same_matrices(result.shape(), scores))
      scores = result.shape();
  }

  const auto* softmax = use ? ops::op_of<ops::Softmax>(*use->instr) : nullptr;
  if (!use || softmax == nullptr) return false;
  const Shape& normalized = use->instr->result().shape();
  if (softmax->axis() != std::ssize(normalized) - 1 || normalized.back() != scores.back()) return false;
  const ir::Instr* guard = nan_guard(match, *use->instr);
  form.clears_nan = guard != nullptr;
  use = match.use(form.clears_nan ? *guard : *use->instr);
  if (!use || use->slot != 0 || !multiplies_activations(*use->instr) ||
      !has_same_matrices(use->instr->operand(0).shape(), scores))
    return false;

  const auto in_batch = [&](const Shape& matrices) {
    Shape shape = scores;
    std::copy(matrices.end() - 2, matrices.end(), shape.end() - 2);
    return shape;
  };
  const WithNumber queries = unscaled(match, product.operand(0));
  const WithNumber keys = unscaled(match, product.operand(1));
  form.query_scale = queries.number;
  form.key_scale = keys.number;
  operands[Attention::kQueries] = queries.value;
  operands[Attention::kKeys] = keys.value;
  operands[Attention::kValues] = &use->other_operand();
  for (std::size_t slot = 0; slot < operands.size(); ++slot) {
    operands[slot] = reshaped(match.module(), *operands[slot],
                              slot < Attention::kFirstOther ? in_batch(operands[slot]->shape()) : scores);
  }
  return match.replace(*use->instr, std::make_shared<Attention>(std::move(form)), operands,
                       in_batch(use->instr->result().shape()));
}

}  // namespace

void fuse_attention(ir::Module& module, const Target& /*target*/) { fuse_each(module, match_attention); }

}  // namespace plait::passes
