// Convolution and pooling read and write channels-last, unless they have few channels. Other ops keep the
// order that they are given, so a network is transposed only where it starts and ends.
#include <algorithm>
#include <functional>

#include "ops/attention.hpp"
#include "ops/lengths.hpp"
#include "ops/movement.hpp"
#include "ops/norm.hpp"
#include "ops/pad.hpp"
#include "ops/reduce.hpp"
#include "ops/statistics.hpp"
#include "ops/vision/resize.hpp"
#include "ops/window.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace plait::passes {
namespace {

using ir::Layout;

/// Whether the op runs as well in any order of axes, so long as operands and result agree on it.
bool follows_operands(const ir::Instr& instr) {
  return ops::op_of<ops::Elementwise>(instr) != nullptr || ops::op_of<ops::Concat>(instr) != nullptr ||
         ops::op_of<ops::Gather>(instr) != nullptr || ops::op_of<ops::Reduce>(instr) != nullptr ||
         ops::op_of<ops::Softmax>(instr) != nullptr || ops::op_of<ops::Norm>(instr) != nullptr ||
         ops::op_of<ops::Pad>(instr) != nullptr || ops::op_of<ops::Resize>(instr) != nullptr ||
         ops::op_of<ops::LogSoftmax>(instr) != nullptr || ops::op_of<ops::Mask>(instr) != nullptr ||
         ops::op_of<ops::Append>(instr) != nullptr;
}

bool wants_channels_last(const ir::Instr& instr) { return slides_window(instr) && !ops::is_narrow(instr); }

/// A view of the whole Bag over which some reader slides a window.
const ir::Object* windowed_view(const ir::Bag& bag) {  // NOLINT(misc-no-recursion): once for each axis
  for (const ir::Object* view : bag.objects()) {
    for (const ir::Instr* reader : view->readers()) {
      if (wants_channels_last(*reader) && &reader->operand(0) == view && covers_bag(*view)) return view;
      // A mask is likely to be dropped, which leaves the window on its operand.
      if (ops::op_of<ops::Mask>(*reader) == nullptr || &reader->operand(0) != view || !covers_bag(*view))
        continue;
      const ir::Object* masked = windowed_view(reader->result().bag());
      if (masked != nullptr && masked->shape() == view->shape()) return view;
    }
  }
  return nullptr;
}

/// Whether attention reads the Bag a row at a time, as a mask or a bias.
bool adjusts_scores(const ir::Bag& bag) {
  return std::ranges::any_of(bag.readers(), [&](const ir::Instr* reader) {
    return ops::op_of<ops::Attention>(*reader) != nullptr &&
           std::any_of(reader->operands().begin() + ops::Attention::kFirstOther, reader->operands().end(),
                       [&](const ir::Object* operand) { return &operand->bag() == &bag; });
  });
}

/// The result's shape, with its axes in the order of the operand that spans most memory.
Layout like_operands(const ir::Instr& instr) {
  const Shape& shape = instr.result().shape();
  const auto weight = [&](const ir::Object* operand) {
    const auto [first, last] = operand->layout().bounds();
    return operand->shape().size() == shape.size() ? std::min(last - first, operand->layout().size()) : -1;
  };
  const Layout& model = (*std::ranges::max_element(instr.operands(), {}, weight))->layout();

  // Axes along which the model does not move say nothing, and keep their row-major places.
  const auto moves = [&](int axis) { return model.shape[axis] > 1 && model.strides[axis] != 0; };
  std::vector<int> moving = model.order();
  std::erase_if(moving, std::not_fn(moves));
  std::vector<int> order(shape.size());
  auto next = moving.begin();
  for (int place = 0; place < std::ssize(order); ++place) order[place] = moves(place) ? *next++ : place;
  return Layout::ordered(shape, order);
}

/// Gives the result of `instr` this layout. Readers that cannot view it so get a copy in the old one.
void impose(ir::Module& module, ir::Instr& instr, const Layout& layout) {
  ir::Object& old = instr.result();
  if (move_views(old, old.bag(), layout)) return;

  ir::Object& fresh = module.create_temporary(old.dtype(), layout);
  for (ir::Object* view : old.bag().objects().snapshot()) {
    const auto moved = view->layout().follow(old.layout(), layout);
    if (view != &old && moved) view->reset(fresh.bag(), *moved);
  }
  instr.set_result(0, &fresh);
  ir::Copy& copy = module.create_copy(fresh, old);
  copy.label = instr.label;
  instr.parent()->insert(instr.next(), copy);
}

/// Has attention write its heads side by side, where a copy would only put them so afterwards.
void anticipate_copy(ir::Object& result) {
  const std::optional<Use> use = sole_use(result.bag());
  if (!use || use->instr->as<ir::Copy>() == nullptr || !covers_bag(use->instr->operand(0))) return;
  const ir::Object& copied = use->instr->operand(0);
  const Layout wanted = Layout::row_major(copied.shape());
  const std::optional<Layout> written = result.layout().follow(copied.layout(), wanted);
  if (written && (written->strides.back() == 1 || written->shape.back() == 1))
    move_views(copied, result.bag(), wanted);
}

}  // namespace

void choose_layouts(ir::Module& module, const Target& target) {
  const std::vector<ir::Instr*> instructions = module.instructions();
  const ir::Instr* last_window = nullptr;
  for (const ir::Instr* instr : instructions) last_window = slides_window(*instr) ? instr : last_window;
  for (ir::Instr* instr : instructions) {
    if (instr->results().size() != 1 || !is_malleable(instr->result().bag())) continue;
    ir::Object& result = instr->result();
    if (target.channels_last && slides_window(*instr)) {
      // After the last window, nothing gains from having the channels last.
      const bool keeps_planes = ops::is_narrow(*instr) || (instr == last_window && ops::is_light(*instr) &&
                                                           instr->operand(0).layout().strides.back() == 1);
      if (!keeps_planes) impose(module, *instr, Layout::channels_last(result.shape()));
      continue;
    }
    if (ops::op_of<ops::Attention>(*instr) != nullptr) anticipate_copy(result);
    if (!follows_operands(*instr) && instr->as<ir::Copy>() == nullptr) continue;
    const ir::Object* view = target.channels_last ? windowed_view(result.bag()) : nullptr;
    if (view != nullptr && move_views(*view, result.bag(), Layout::channels_last(view->shape()))) continue;
    if (follows_operands(*instr) && !adjusts_scores(result.bag()))
      move_views(result, result.bag(), like_operands(*instr));
  }
}

}  // namespace plait::passes
