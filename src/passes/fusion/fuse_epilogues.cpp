#include <algorithm>

#include "ops/encoding.hpp"
#include "passes/labels.hpp"
#include "passes/match.hpp"
#include "passes/passes.hpp"

namespace plait::passes {
namespace {

using ops::Function;

/// A product, and the instructions after it that its epilogue has taken in so far. A match of several
/// instructions that fails leaves the Chain useless, so it is tried on a copy, or the Chain is dropped.
class Chain {
 public:
  Chain(ir::Module& module, ir::Instr& instr, const ops::Product& product)
      : module_(&module),
        epilogue_(product.epilogue()),
        operands_(operands_of(instr)),
        feature_axis_(product.feature_axis(instr.result().layout().rank())),
        links_{&instr} {}

  /// Takes in the cast of integer sums to float32, and their scale.
  bool absorb_scale() {
    if (result().dtype() != DType::int32 || !follow(Function::cast) || result().dtype() != DType::float32)
      return false;
    const std::optional<FunctionUse> use = follow(Function::mul);
    epilogue_.scale = use && absorb_vector(use->other_operand());
    return epilogue_.scale;
  }

  /// Takes in a bias, a residual or a limit, if one comes next.
  bool absorb_next() {
    const std::optional<FunctionUse> use = next_use();
    if (!use || arity(use->function) != 2 || may_be_denormal_scalar(use->other_operand()) || !absorb(*use))
      return false;
    links_.push_back(use->instr);
    return true;
  }

  /// Takes in the rounding to bytes, and any second one, of those bytes or of their sum with others.
  void absorb_requantization() {
    Chain longer = *this;
    longer.epilogue_.requantization = longer.follow_requantization();
    if (!longer.epilogue_.requantization) return;
    *this = longer;
    if (!epilogue_.residual && longer.absorb_quantized_sum()) *this = longer;
  }

  void replace(const ops::Product& product) const {
    if (links_.size() == 1) return;
    links_[0]->label = joined_labels({links_.begin(), links_.end()});
    // At the end of the chain, since a residual may be computed after the product.
    insert_eval(*module_, *links_.back(), *links_[0], product.with(epilogue_), operands_, result());
    for (ir::Instr* link : links_) link->erase();
  }

 private:
  ir::Object& result() const { return links_.back()->result(); }

  std::optional<FunctionUse> next_use() const {
    if (!slides_window(*links_[0])) lend_shape(*module_, result());
    const std::optional<FunctionUse> use = sole_function_use(result());
    const auto can_wait = [&](const ir::Instr* link) { return can_be_delayed(*link, *use->instr); };
    return use && std::ranges::all_of(links_, can_wait) ? use : std::nullopt;
  }

  std::optional<FunctionUse> follow(Function function) {
    const std::optional<FunctionUse> use = next_use();
    if (!use || use->function != function) return std::nullopt;
    links_.push_back(use->instr);
    return use;
  }

  std::optional<double> follow_number(Function function) {
    const std::optional<FunctionUse> use = next_use();
    const std::optional<WithNumber> match = use ? with_number(use->instr, function) : std::nullopt;
    if (!match) return std::nullopt;
    links_.push_back(use->instr);
    return match->number;
  }

  /// `cast(round(x / step) + zero)`, if that makes bytes.
  std::optional<ops::Epilogue::Requantization> follow_requantization() {
    const double step = follow_number(Function::div).value_or(1);
    if (!follow(Function::round)) return std::nullopt;
    const double zero = follow_number(Function::add).value_or(0);
    const bool suits = follow(Function::cast) && ops::is_byte(result().dtype()) && step > 0 &&
                       is_invertible(step) && zero == std::round(zero) && std::abs(zero) <= 255;
    return suits ? std::optional(ops::Epilogue::Requantization{step, zero, result().dtype()}) : std::nullopt;
  }

  bool absorb_quantized_sum() {
    if (!follow(Function::cast) || result().dtype() != DType::float32 ||
        follow_number(Function::sub) != epilogue_.requantization.value().zero)
      return false;
    const std::optional<double> own_scale = follow_number(Function::mul);
    if (!own_scale) return false;
    ops::Epilogue::QuantizedSum sum{.own_scale = *own_scale};
    if (const std::optional<FunctionUse> addition = follow(Function::add);
        addition && !absorb_bytes(*addition, sum))
      return false;
    sum.low = follow_number(Function::maximum).value_or(-HUGE_VAL);
    sum.high = follow_number(Function::minimum).value_or(HUGE_VAL);
    const auto rounding = follow_requantization();
    if (!rounding || sum.low > sum.high) return false;
    sum.result = *rounding;
    epilogue_.sum = sum;
    return true;
  }

  /// Takes the other term of `addition` as the residual, if it is dequantised bytes.
  bool absorb_bytes(const FunctionUse& addition, ops::Epilogue::QuantizedSum& sum) {
    Match match(*module_, *addition.instr);
    const auto scaled = with_number(match.source(addition.other_operand()), Function::mul);
    const auto centred = scaled ? with_number(match.source(*scaled->value), Function::sub) : std::nullopt;
    const ir::Instr* widening = centred ? match.source(*centred->value, Function::cast) : nullptr;
    if (widening == nullptr || !ops::is_byte(widening->operand(0).dtype()) ||
        !is_temporary(&widening->operand(0)))
      return false;
    sum.residual_scale = scaled->number;
    sum.residual_zero = centred->number;
    operands_.push_back(reshaped(*module_, widening->operand(0), result().shape()));
    epilogue_.residual = true;
    return operands_.back() != nullptr;
  }

  bool absorb_vector(const ir::Object& x) {
    if (!varies_only_along(x.layout(), feature_axis_)) return false;
    operands_.push_back(&module_->create_object(x.bag(), line_along(x.layout(), feature_axis_)));
    return true;
  }

  bool absorb(const FunctionUse& use) {
    if (use.function == Function::add && !epilogue_.residual && !epilogue_.clamps()) {
      ir::Object& addend = use.other_operand();
      if (!epilogue_.bias && absorb_vector(addend)) {
        epilogue_.bias = true;
        return true;
      }
      // A broadcast addend is cheaper to add apart than to spread out.
      const auto [first, last] = addend.layout().bounds();
      if (last - first < addend.layout().size()) return false;
      operands_.push_back(&addend);
      epilogue_.residual = true;
      return true;
    }
    if (use.function != Function::maximum && use.function != Function::minimum) return false;
    const double limit = uniform_value(use.other_operand());
    if (!(epilogue_.low <= limit && limit <= epilogue_.high)) return false;
    (use.function == Function::maximum ? epilogue_.low : epilogue_.high) = limit;
    return true;
  }

  ir::Module* module_;
  ops::Epilogue epilogue_;
  std::vector<ir::Object*> operands_;
  int feature_axis_;
  std::vector<ir::Instr*> links_;
};

}  // namespace

void fuse_epilogues(ir::Module& module, const Target& target) {
  bool has_integers = false;
  for (ir::Instr* instr : module.instructions()) {
    const auto* product = ops::op_of<ops::Product>(*instr);
    if (product == nullptr) continue;
    Chain chain(module, *instr, *product);
    const bool sums_integers = ops::op_of<ops::IntegerProduct>(*instr) != nullptr;
    if (sums_integers ? !target.finishes_integer_products || !chain.absorb_scale()
                      : !is_wide_float(instr->result().dtype()))
      continue;
    while (chain.absorb_next()) {
    }
    if (sums_integers) chain.absorb_requantization();
    chain.replace(*product);
    has_integers = has_integers || sums_integers;
  }
  if (has_integers) remove_dead_code(module, target);  // which dequantised the residuals
}

}  // namespace plait::passes
