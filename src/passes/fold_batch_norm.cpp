// Front ends lower batch norm, scale and bias layers to arithmetic with per-channel constants. Any run of
// those is one `x * scale + shift`. A convolution takes the scale as an operand, rather than having its
// weights rewritten, so that they are read only once: when the back end packs them.
#include <algorithm>
#include <cmath>

#include "ops/window.hpp"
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

Run run_after(const ir::Object& map) {
  Run run;
  for (auto use = sole_function_use(map); use && run.extend(*use);)
    use = sole_function_use(use->instr->result());
  return run;
}

ir::Object& per_channel(ir::Module& module, const ir::Object& map, const std::vector<double>& values) {
  ir::Layout layout{map.shape(), Shape(map.shape().size())};
  layout.strides[kChannelAxis] = 1;
  return module.create_object(module.create_constant(to_array(map.dtype(), {std::ssize(values)}, values)),
                              layout);
}

void fold_after(ir::Module& module, ir::Instr& producer, const Target& target) {
  ir::Object& map = producer.result();
  const Run run = run_after(map);
  const auto* conv = ops::op_of<ops::Conv>(producer);
  const bool into_conv = conv != nullptr && is_constant(producer.operand(1)) &&
                         producer.operands().size() == 2 && !conv->epilogue().clamps();
  // Elsewhere, regrouping the user's arithmetic is not worth a change of rounding unless it is a norm layer.
  const bool worthwhile =
      into_conv || (target.math == Math::fast && run.is_per_channel && run.instrs.size() > 2);
  if (!run.scales || !worthwhile || !run.is_finite()) return;

  ir::Instr& last = *run.instrs.back();
  const auto apply = [&](Function function, ir::Object& x, ir::Object& constant, ir::Object& result) {
    insert_eval(module, last, last, std::make_shared<ops::Elementwise>(function, map.dtype()),
                {&x, &constant}, result);
  };
  ir::Object& scale = per_channel(module, map, run.scale);
  ir::Object* scaled = &map;
  if (into_conv) {
    scale.reset(scale.bag(), line_along(scale.layout(), kChannelAxis));
    insert_eval(module, producer, producer, conv->with({.scale = true}),
                {&producer.operand(0), &producer.operand(1), &scale}, map);
    producer.erase();
  } else {
    scaled = &module.create_temporary(map.dtype(), map.layout());
    apply(Function::mul, map, scale, *scaled);
  }
  apply(Function::add, *scaled, per_channel(module, map, run.shift), last.result());
  for (ir::Instr* instr : run.instrs) instr->erase();
}

}  // namespace

void fold_batch_norm(ir::Module& module, const Target& target) {
  for (ir::Instr* instr : module.instructions()) {
    if (instr->parent() == nullptr || instr->results().size() != 1) continue;
    const ir::Object& result = instr->result();
    const bool wide_float = is_wide_float(result.dtype());
    if (wide_float && result.layout().rank() > 2) fold_after(module, *instr, target);
  }
}

}  // namespace plait::passes
