// Front ends lower batch norm, scale and bias layers to arithmetic with per-channel constants. Any run of
// those is one `x * scale + shift`. A convolution takes the scale as an operand, rather than having its
// weights rewritten, so that they are read only once: when the back end packs them.
#include <algorithm>
#include <cmath>

#include "ops/window.hpp"
#include "passes/labels.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace plait::passes {
namespace {

using ops::Function;
constexpr int kChannelAxis = 1;

/// The instructions that follow a feature map and compute `x * scale + shift`.
struct Run {
  std::vector<ir::Instr*> instrs;
  std::vector<double> scale;
  std::vector<double> shift;
  bool is_per_channel = true;  // no constant is a mere scalar
  bool scales = false;

  /// Takes in one more instruction, if it is of the right kind.
  bool extend(const FunctionUse& use) {
    const bool commutes = use.function == Function::add || use.function == Function::mul;
    const bool inverse = use.function == Function::sub || use.function == Function::div;
    if (!commutes && !(inverse && use.slot == 0)) return false;
    const ir::Object& constant = use.other_operand();
    if (!is_constant(constant) || !varies_only_along(constant.layout(), kChannelAxis)) return false;
    if (may_be_denormal_scalar(constant)) return false;

    const ir::Layout line = line_along(constant.layout(), kChannelAxis);
    const std::vector<double> values =
        to_vector<double>(ops::to_array(ops::view_of(constant.bag().value(), line)));
    const bool multiplies = use.function == Function::mul || use.function == Function::div;
    scale.resize(values.size(), 1);
    shift.resize(values.size(), 0);
    for (std::size_t c = 0; c < values.size(); ++c) {
      if (multiplies) {
        const double factor = inverse ? 1 / values[c] : values[c];
        scale[c] *= factor;
        shift[c] *= factor;
      } else {
        shift[c] += inverse ? -values[c] : values[c];
      }
    }
    scales = scales || multiplies;
    is_per_channel = is_per_channel && line.strides[0] != 0;
    instrs.push_back(use.instr);
    return true;
  }

  bool is_finite() const {
    const auto finite = [](double value) { return std::isfinite(static_cast<float>(value)); };
    return std::ranges::all_of(scale, finite) && std::ranges::all_of(shift, finite);
  }
};

Run run_from(const FunctionUse& first) {
  Run run;
  for (std::optional use = first; use && run.extend(*use);) use = sole_function_use(use->instr->result());
  return run;
}

/// The convolution that can take a scale, if `use` is all that reads its result.
ir::Instr* convolution_before(const Use& use) {
  const ir::Bag& bag = use.instr->operand(use.slot).bag();
  if (!sole_use(bag)) return nullptr;
  ir::Instr& producer = *bag.writers().front();
  const auto* conv = ops::op_of<ops::Conv>(producer);
  const bool is_plain = conv != nullptr && producer.operands().size() == 2 && !conv->epilogue().clamps();
  return is_plain && is_constant(producer.operand(1)) && sole_function_use(producer.result()) ? &producer
                                                                                              : nullptr;
}

ir::Object& per_channel(ir::Module& module, const ir::Object& map, const std::vector<double>& values) {
  ir::Layout layout{map.shape(), Shape(map.shape().size())};
  layout.strides[kChannelAxis] = 1;
  return module.create_object(module.create_constant(to_array(map.dtype(), {std::ssize(values)}, values)),
                              layout);
}

/// Whether all that reads `map`, after any clamps, is convolutions and pooling, and so wants it
/// channels-last.
bool feeds_windows(const ir::Object& map) {
  const ir::Object* clamped = &map;
  while (const auto use = sole_function_use(*clamped)) {
    if (use->function != Function::maximum && use->function != Function::minimum) return false;
    clamped = &use->instr->result();
  }
  const auto slides_over_it = [&](const ir::Instr* reader) {
    return slides_window(*reader) && reader->operand(0).shape() == map.shape();
  };
  const auto readers = clamped->bag().readers();
  return !readers.empty() && std::ranges::all_of(readers, slides_over_it);
}

/// Applies the scale as a depthwise convolution of one tap, which can take the shift and a clamp, and join
/// the next.
void scale_by_convolution(ir::Module& module, ir::Instr& position, ir::Object& map, ir::Object& scale,
                          ir::Object& result) {
  const int rank = map.layout().rank();
  Shape shape(rank, 1);
  shape[0] = map.shape()[kChannelAxis];
  scale.reset(scale.bag(), ir::Layout::row_major(shape));
  insert_eval(module, position, position, std::make_shared<ops::Conv>(ops::Window(rank - 2), shape[0]),
              {&map, &scale}, result);
}

void fold_from(ir::Module& module, const FunctionUse& first, const Target& target) {
  const Run run = run_from(first);
  ir::Instr* const producer = convolution_before(first);
  // Elsewhere, regrouping the user's arithmetic is not worth a change of rounding unless it is a norm layer.
  // A run that starts by taking off a mean does that exactly, and `x * scale + shift` would cancel.
  const bool starts_with_scale = first.function == Function::mul || first.function == Function::div;
  const bool is_norm_layer = run.is_per_channel && run.instrs.size() > 2 && starts_with_scale;
  const bool worthwhile = producer != nullptr || (target.math != Math::strict && is_norm_layer);
  if (!run.scales || !worthwhile || !run.is_finite()) return;
  ir::Instr& last = *run.instrs.back();
  if (!can_be_delayed(*first.instr, last)) return;

  last.label = joined_labels({run.instrs.begin(), run.instrs.end()});
  ir::Object& map = first.instr->operand(first.slot);
  const auto apply = [&](Function function, ir::Object& x, ir::Object& constant, ir::Object& result) {
    insert_eval(module, last, last, std::make_shared<ops::Elementwise>(function, map.dtype()),
                {&x, &constant}, result);
  };
  ir::Object& scale = per_channel(module, map, run.scale);
  ir::Object* scaled = &map;
  if (producer != nullptr) {
    scale.reset(scale.bag(), line_along(scale.layout(), kChannelAxis));
    insert_eval(module, *producer, *producer, ops::op_of<ops::Conv>(*producer)->with({.scale = true}),
                {&producer->operand(0), &producer->operand(1), &scale}, producer->result());
    producer->erase();
  } else {
    scaled = &module.create_temporary(map.dtype(), first.instr->result().layout());
    if (target.fuses_separable && feeds_windows(last.result())) {
      scale_by_convolution(module, last, map, scale, *scaled);
    } else {
      apply(Function::mul, map, scale, *scaled);
    }
  }
  apply(Function::add, *scaled, per_channel(module, map, run.shift), last.result());
  for (ir::Instr* instr : run.instrs) instr->erase();
}

}  // namespace

void fold_batch_norm(ir::Module& module, const Target& target) {
  for (ir::Instr* instr : module.instructions()) {
    const auto* op = instr->parent() != nullptr ? ops::op_of<ops::Elementwise>(*instr) : nullptr;
    if (op == nullptr) continue;
    const std::optional<Function> function = op->sole_function();
    if (!function || arity(*function) != 2) continue;
    const ir::Object& result = instr->result();
    if (!is_wide_float(result.dtype()) || result.layout().rank() <= 2) continue;
    fold_from(module, {{instr, is_constant(instr->operand(0)) ? 1U : 0U}, *function}, target);
  }
}

}  // namespace plait::passes
