// A match starts at the product of queries and keys. Whatever is then done to the scores, one function at a
// time, is kept as it was written, so that masks of every kind mean what they meant.
#include "ops/attention.hpp"

#include "base/shape.hpp"
#include "ops/lengths.hpp"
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

/// The length, if `instr` puts `fill` past one along the axis that is `from_end` before the last.
ir::Object* masked_length(const ir::Instr* instr, double fill, int from_end = 0) {
  const auto* mask = instr != nullptr ? ops::op_of<ops::Mask>(*instr) : nullptr;
  const bool suits = mask != nullptr && mask->fill() == fill &&
                     mask->axis() == instr->result().layout().rank() - 1 - from_end;
  return suits ? &instr->operand(1) : nullptr;
}

/// `value` as a view of what `writer` has copied it from; null if strides cannot express that.
ir::Object* before(Match& match, const ir::Instr& writer, const ir::Object& value) {
  const auto layout = value.layout().follow(writer.result().layout(), writer.operand(0).layout());
  return layout ? &match.module().create_object(writer.operand(0).bag(), *layout) : nullptr;
}

/// Exporters copy each head of the keys and values for every head of the queries that shares it. If so, this
/// gives those heads an axis of their own, along which the originals are broadcast.
void share_heads(Match& match, std::vector<ir::Object*>& operands) {
  const ir::Instr* keys = match.writer(*operands[Attention::kKeys]);
  const ir::Instr* values = match.writer(*operands[Attention::kValues]);
  const auto is_copy = [](const ir::Instr* instr) {
    return instr != nullptr && instr->as<ir::Copy>() != nullptr;
  };
  const int heads = operands[0]->layout().rank() - 3;
  if (!is_copy(keys) || !is_copy(values) || heads < 0 || keys->operand(0).layout().rank() < 3) return;
  const std::int64_t group = keys->operand(0).shape().end()[-3];
  const std::int64_t count = operands[0]->shape()[heads];
  if (keys->operand(0).layout().strides.end()[-3] != 0 || count % group != 0) return;

  std::vector<ir::Object*> split = operands;
  for (ir::Object*& operand : split)
    operand = reshaped(match.module(), *operand,
                       splice(operand->shape(), heads, heads + 1, {count / group, group}));
  split[Attention::kKeys] = before(match, *keys, *split[Attention::kKeys]);
  split[Attention::kValues] = before(match, *values, *split[Attention::kValues]);
  if (std::ranges::count(split, nullptr) == 0) operands = std::move(split);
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

  ir::Object* length = use ? masked_length(use->instr, -HUGE_VAL) : nullptr;
  if (length != nullptr) use = match.use(*use->instr);
  const auto* softmax = use ? ops::op_of<ops::Softmax>(*use->instr) : nullptr;
  if (!use || softmax == nullptr) return false;
  const Shape& normalized = use->instr->result().shape();
  if (softmax->axis() != std::ssize(normalized) - 1 || normalized.back() != scores.back()) return false;
  const ir::Instr* guard = nan_guard(match, *use->instr);
  form.clears_nan = guard != nullptr;
  use = match.use(form.clears_nan ? *guard : *use->instr);
  const auto has_that_length = [&](const ir::Instr* instr, int from_end) {
    const ir::Object* own = masked_length(instr, 0, from_end);
    return own != nullptr && same_view(*own, *length);
  };
  if (length != nullptr) use = use && has_that_length(use->instr, 0) ? match.use(*use->instr) : std::nullopt;
  if (!use || use->slot != 0 || !multiplies_activations(*use->instr) ||
      !has_same_matrices(use->instr->operand(0).shape(), scores))
    return false;

  ir::Object* values = &use->other_operand();
  if (length != nullptr) {
    const ir::Instr* mask = match.writer(*values);
    values = has_that_length(mask, 1) ? before(match, *mask, *values) : nullptr;
    if (values == nullptr) return false;
  }
  const WithNumber queries = unscaled(match, product.operand(0));
  const WithNumber keys = unscaled(match, product.operand(1));
  form.query_scale = queries.number;
  form.key_scale = keys.number;
  form.has_length = length != nullptr;
  operands[Attention::kQueries] = queries.value;
  operands[Attention::kKeys] = keys.value;
  operands[Attention::kValues] = values;

  const auto with_matrices = [](Shape batch, const Shape& matrices) {
    std::copy(matrices.end() - 2, matrices.end(), batch.end() - 2);
    return batch;
  };
  for (std::size_t slot = 0; slot < operands.size(); ++slot) {
    operands[slot] =
        reshaped(match.module(), *operands[slot],
                 slot < Attention::kFirstOther ? with_matrices(scores, operands[slot]->shape()) : scores);
    if (operands[slot] == nullptr) return false;
  }
  share_heads(match, operands);
  const Shape shape = with_matrices(operands[0]->shape(), use->instr->result().shape());
  if (length != nullptr) operands.push_back(length);
  return match.replace(*use->instr, std::make_shared<Attention>(std::move(form)), operands, shape);
}

}  // namespace

void fuse_attention(ir::Module& module, const Target& /*target*/) { fuse_each(module, match_attention); }

}  // namespace plait::passes
