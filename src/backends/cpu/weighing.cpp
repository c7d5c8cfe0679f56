#include "backends/cpu/weighing.hpp"

#include "base/fail.hpp"
#include "base/float_mode.hpp"
#include "passes/rewrite.hpp"

namespace plait::cpu {
namespace {

using ops::Attention;
using ops::Function;

/// The softmax's chains of sums repeat after this many keys on every target.
constexpr std::int64_t kMaskBlock = 64;
// A score below the first of these has no weight beside one above the second.
constexpr float kHiddenScore = -1e30F;
constexpr float kVisibleScore = -1e25F;

/// An operand of an adjustment, with contiguous rows. A row that repeats is stored once.
Matrices place_rows(PlanBuilder& builder, const ir::Object& operand) {
  const Layout& layout = operand.layout();
  const Layout once = distinct(layout, 1);
  const Layout dense = Layout::row_major(once.shape);
  const DType dtype = operand.dtype();
  if (has_contiguous_rows(layout)) return Matrices(builder.place(operand));

  // As a Derivation, a constant such as a scalar or a transposed bias by position is copied once for all runs
  // and layers.
  const auto spread = [=](std::byte* result, auto bags, std::int64_t /*task*/) {
    ops::copy({dtype, const_cast<std::byte*>(bags[0]), &once}, {dtype, result, &dense});
  };
  const std::string recipe = fmt::format("rows of {} {} {}", once.shape, once.strides, once.offset);
  const Address rows =
      passes::is_constant(operand)
          ? builder.derive({recipe, {&operand.bag()}, dense.size() * size_of(dtype), 1, spread})
          : stage_operand(builder, distinct(builder.place(operand), 1), false, dense).base;
  return Matrices(Placed{rows, dtype, dense.broadcast_to(layout.shape)});
}

/// The blocks of keys from the first to the last that are not hidden from all of `rows`. If one of those sees
/// nothing at all, its weights depend on every key.
template <class T, class Hides, class Shows>
Range blocks_in_view(Rows<const T> mask, std::int64_t rows, std::int64_t keys, Hides hides, Shows shows) {
  const auto is_hidden = [&](std::int64_t first) {
    for (std::int64_t row = mask.pitch == 0 ? 0 : rows - 1; row >= 0; --row) {
      int visible = 0;  // counted without a branch, so that the compiler uses vectors
      for (const T value : std::span(mask.at(row, first), std::min(kMaskBlock, keys - first)))
        visible += hides(value) ? 0 : 1;
      if (visible > 0) return false;
    }
    return true;
  };
  Range seen{0, keys};
  while (seen.end > 0 && is_hidden((seen.end - 1) / kMaskBlock * kMaskBlock))
    seen.end = (seen.end - 1) / kMaskBlock * kMaskBlock;
  while (seen.begin < seen.end && is_hidden(seen.begin)) seen.begin += kMaskBlock;
  for (std::int64_t row = 0; row < rows && seen.size() < keys; ++row) {
    if (std::none_of(mask.at(row, seen.begin), mask.at(row, seen.end), shows)) return {0, keys};
  }
  return seen;
}

}  // namespace

Weighing::Weighing(const ir::Instr& instr, const Attention::Form& form, PlanBuilder& builder)
    : softmax_(builder.math() != Math::strict ? normalize_kernels().quick_softmax
                                              : normalize_kernels().softmax),
      clears_nan_(form.clears_nan) {
  // A last scale and sum are done on the softmax's own first pass.
  std::vector<Attention::Adjustment> adjustments = form.adjustments;
  std::size_t end = instr.operands().size() - (form.has_length ? 1 : 0);
  if (!adjustments.empty() && adjustments.back().function == Function::add) {
    bias_ = place_rows(builder, instr.operand(--end));
    adjustments.pop_back();
  }
  if (!adjustments.empty() && take_scale(adjustments.back(), instr.operand(end - 1))) adjustments.pop_back();

  std::size_t slot = Attention::kFirstOther;
  // A scale may also pass a mask of minus infinity.
  const auto masks_with = [&](std::size_t index, double most) {
    return adjustments.size() == index + 1 && adjustments[index].function == Function::where && !bias_ &&
           scale_ == 1 && passes::uniform_value(instr.operand(end - 1)) <= most;
  };
  if (masks_with(1, -HUGE_VAL) && passes::uniform_value(instr.operand(slot)) > 0 &&
      take_scale(adjustments[0], instr.operand(slot))) {
    adjustments.erase(adjustments.begin());
    ++slot;
    hiding_flag_ = adjustments[0].slot == 2;
  } else if (masks_with(0, kHiddenScore)) {
    hiding_flag_ = adjustments[0].slot == 2;
  }
  for (const Attention::Adjustment& adjustment : adjustments) {
    Pass& pass = passes_.emplace_back(Pass{map_kernel(adjustment.function, DType::float32), adjustment.slot});
    for (int i = 0; i < adjustment.other_operands(); ++i)
      pass.others.push_back(place_rows(builder, instr.operand(slot++)));
  }
}

bool Weighing::take_scale(const Attention::Adjustment& adjustment, const ir::Object& operand) {
  const bool divides = adjustment.function == Function::div && adjustment.slot == 0;
  if (!divides && adjustment.function != Function::mul) return false;
  const double number = passes::uniform_value(operand);
  const double factor = divides ? 1 / number : number;
  // A product that could overflow must be rounded before the bias is added.
  if (!passes::is_invertible(number) || std::abs(factor) > 1) return false;
  scale_ = static_cast<float>(factor);
  return true;
}

void Weighing::apply(const Frame& frame, std::int64_t item, Range rows, Range keys,
                     Rows<float> scores) const {
  auto* bytes = reinterpret_cast<std::byte*>(scores.data);
  for (const Pass& pass : passes_) {
    const FloatMode mode(/*flush_denormals=*/false);  // these are the user's own element-wise functions
    std::array<Rows<const std::byte>, 3> arguments;
    arguments[pass.slot] = {bytes, scores.pitch};
    for (int i = 0; i < std::ssize(pass.others); ++i) {
      const Matrices& other = pass.others[i];
      const std::int64_t first = other.offset(item) + rows.begin * other.row_stride + keys.begin;
      arguments[i < pass.slot ? i : i + 1] = {frame.at(other.origin) + first * size_of(other.tensor.dtype),
                                              other.row_stride};
    }
    pass.kernel({bytes, scores.pitch}, arguments.data(), rows.size(), keys.size());
  }
  const Rows<const float> bias =
      bias_ ? bias_->in<const float>(frame, item).from(rows.begin, keys.begin) : Rows<const float>();
  softmax_({{scores.data, scores.pitch}, scores, rows.size(), keys.size(), scale_, bias, clears_nan_});
}

Range Weighing::unmasked(const Frame& frame, std::int64_t item, Range rows, std::int64_t keys) const {
  if (keys <= kMaskBlock) return {0, keys};
  if (hiding_flag_) {
    const auto hides = [flag = *hiding_flag_](std::uint8_t value) { return (value != 0) == flag; };
    return blocks_in_view(passes_[0].others[0].in<const std::uint8_t>(frame, item).from(rows.begin),
                          rows.size(), keys, hides, std::not_fn(hides));
  }
  if (!bias_ || !passes_.empty()) return {0, keys};
  return blocks_in_view(
      bias_->in<const float>(frame, item).from(rows.begin), rows.size(), keys,
      [](float bias) { return bias <= kHiddenScore; }, [](float bias) { return bias > kVisibleScore; });
}

}  // namespace plait::cpu
