#include "passes/loop_nest.hpp"

#include <algorithm>

#include "ops/sparse.hpp"
#include "passes/labels.hpp"

namespace plait::passes {
namespace {

using ops::Elementwise;
using ops::op_of;

bool is_sparse_product(const ir::Instr& instr) { return op_of<ops::SparseProduct>(instr) != nullptr; }

/// The tensor that has an element for each turn of the loop.
const ir::Object& looped_over(const ir::Instr& instr) {
  return op_of<ops::Reduce>(instr) != nullptr ? instr.operand(0) : instr.result();
}

Shape squeezed(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

}  // namespace

void Footprint::add(const Footprint& other) {
  reads.insert(reads.end(), other.reads.begin(), other.reads.end());
  writes.insert(writes.end(), other.writes.begin(), other.writes.end());
}

bool Footprint::can_swap_with(const Footprint& other) const {
  return !intersect(writes, other.writes) && !intersect(writes, other.reads) &&
         !intersect(other.writes, reads);
}

bool LoopNest::View::overlaps(const View& other) const {
  if (bag != other.bag) return false;
  const auto [first, last] = layout.bounds();
  const auto [begin, end] = other.layout.bounds();
  return first < end && begin < last;
}

std::int64_t LoopNest::size_of(const ir::Instr& instr) {
  bool fits = instr.as<ir::Copy>() != nullptr;
  if (const auto* reduce = op_of<ops::Reduce>(instr)) {
    fits = reduce->kind() < ops::Reduce::Kind::argmin && instr.operand(0).shape()[reduce->axis()] > 1;
  } else if (const auto* expression = op_of<Elementwise>(instr)) {
    fits = expression->is_map();
  } else if (is_sparse_product(instr)) {
    fits = instr.result().layout().rank() == 1 && instr.result().layout().size() > 1;
  }
  return fits && !concerns_lengths(instr) ? looped_over(instr).layout().size() : 0;
}

std::optional<LoopNest::Member> LoopNest::member_of(ir::Instr& instr, const Shape& shape) {
  Member member{&instr};
  Shape kept = shape;
  if (const auto* reduce = op_of<ops::Reduce>(instr)) {
    const Shape& own = instr.operand(0).shape();
    if (squeezed(own) != shape) return std::nullopt;
    member.axis = reduce->axis() - static_cast<int>(std::count(own.begin(), own.begin() + reduce->axis(), 1));
    kept[*member.axis] = 1;
  }
  const bool is_product = is_sparse_product(instr);
  if (is_product && shape.size() != 1) return std::nullopt;
  for (const ir::Object* operand : is_product ? std::span<ir::Object* const>() : instr.operands()) {
    std::optional<ir::Layout> layout = operand->layout().reshape(shape);
    if (!layout) return std::nullopt;
    member.operands.push_back({&operand->bag(), std::move(*layout)});
  }
  std::optional<ir::Layout> layout = instr.result().layout().reshape(kept);
  if (!layout) return std::nullopt;
  ir::Bag& bag = instr.result().bag();
  member.result = {&bag, std::move(*layout)};
  member.readers = bag.kind() == Kind::temporary ? bag.readers().size() : 1;
  return member;
}

// Each element of `later` may need only the same element of `earlier` to be done.
bool LoopNest::can_follow(const Member& earlier, const Member& later) {
  const auto clashes = [](const Member& writer, const View& view) {
    return writer.result.overlaps(view) && (writer.axis || writer.result != view);
  };
  if (is_sparse_product(*earlier.instr) && std::ranges::count(earlier.instr->reads(), later.result.bag) > 0)
    return false;
  return !clashes(earlier, later.result) && !clashes(later, earlier.result) &&
         std::ranges::none_of(earlier.operands, [&](const View& view) { return clashes(later, view); }) &&
         std::ranges::none_of(later.operands, [&](const View& view) { return clashes(earlier, view); });
}

bool LoopNest::computes(const View& view) const {
  return std::ranges::any_of(members_, [&](const Member& member) { return member.result == view; });
}

bool LoopNest::suits(const Member& member) const {
  const ir::Instr& instr = *member.instr;
  const DType dtype = instr.result().dtype();
  // A GPU's expressions would not keep the very bits of a bool or a float16.
  const bool is_plain_scalar = shape_.empty() && (is_wide_float(dtype) || is_integer(dtype));
  if (instr.as<ir::Copy>() != nullptr && !is_plain_scalar && !computes(member.operands[0])) return false;
  if (members_.empty()) return true;
  if (is_sparse_product(instr)) return false;
  if (const ir::Instr& first = *members_[0].instr;
      member.axis && is_sparse_product(first) &&
      (op_of<ops::Reduce>(instr)->kind() != ops::Reduce::Kind::sum || dtype != first.result().dtype()))
    return false;
  return std::ranges::all_of(members_, [&](const Member& other) {
    // A failure must name its own instruction, and the nest has only one label.
    const bool would_misname = other.instr->label != instr.label && can_fail(instr) && can_fail(*other.instr);
    return can_follow(other, member) && !would_misname &&
           (!other.axis || !member.axis || other.axis == member.axis);
  });
}

bool LoopNest::add(Member member) {
  if (!suits(member)) return false;
  std::vector<View> fresh;
  for (const View& view : member.operands) {
    if (!computes(view) && std::ranges::count(loaded_, view) + std::ranges::count(fresh, view) == 0)
      fresh.push_back(view);
  }
  const auto readers_left = [&](const Member& other) -> std::size_t {
    if (other.result.bag->kind() != Kind::temporary) return other.result == member.result ? 0 : other.readers;
    return other.readers - (std::ranges::count(member.operands, other.result) > 0 ? 1 : 0);
  };
  const auto* expression = op_of<Elementwise>(*member.instr);
  const int nodes = nodes_ + (expression != nullptr ? static_cast<int>(expression->nodes().size()) : 0);
  const auto arguments = std::ssize(loaded_) + std::ssize(fresh) + 1;  // with room for a product
  const auto results = std::ranges::count_if(members_, readers_left) + 1;
  if (arguments + nodes > Elementwise::kMaxValues || arguments + results > Elementwise::kMaxTensors)
    return false;

  for (Member& other : members_) other.readers = readers_left(other);
  std::ranges::move(fresh, std::back_inserter(loaded_));
  nodes_ = nodes;
  members_.push_back(std::move(member));
  return true;
}

bool LoopNest::add(ir::Instr& instr) {
  const Shape own = squeezed(looped_over(instr).shape());
  if (members_.empty()) shape_ = own;
  if (std::optional<Member> member = member_of(instr, shape_)) return add(std::move(*member));

  // The others may be able to take its shape instead.
  LoopNest reshaped;
  reshaped.shape_ = own;
  const auto takes = [&](ir::Instr& each) {
    std::optional<Member> member = member_of(each, own);
    return member && reshaped.add(std::move(*member));
  };
  if (!std::ranges::all_of(members_, [&](const Member& each) { return takes(*each.instr); }) || !takes(instr))
    return false;
  *this = std::move(reshaped);
  return true;
}

bool LoopNest::serves(const ir::Instr& instr) const {
  return shape_.empty() || std::ranges::any_of(instr.operands(), [&](const ir::Object* operand) {
           const auto is_it = [&](const View& view) {
             // A transpose has the same elements, but not at the same time.
             return view.bag == &operand->bag() && view.layout.offset == operand->layout().offset &&
                    ops::distinct_size(view.layout) == operand->layout().size() &&
                    operand->layout().reshape(shape_).value_or(view.layout) == view.layout;
           };
           return std::ranges::any_of(loaded_, is_it) ||
                  std::ranges::any_of(members_, [&](const Member& member) { return is_it(member.result); });
         });
}

bool LoopNest::is_independent_of(const ir::Instr& instr) const {
  const Footprint footprint(instr);
  return std::ranges::all_of(
      members_, [&](const Member& member) { return footprint.can_swap_with(Footprint(*member.instr)); });
}

void LoopNest::fuse(ir::Module& module) const {
  ir::Instr& first = *members_[0].instr;
  const auto product = is_sparse_product(first)
                           ? std::static_pointer_cast<const ops::SparseProduct>(first.as<ir::Eval>()->op())
                           : nullptr;
  std::vector<ir::Object*> operands = product != nullptr ? operands_of(first) : std::vector<ir::Object*>();
  // The value that each view has had, in order. The latest counts, since a member may overwrite an operand.
  std::vector<std::pair<const View*, int>> history;
  int arguments = product != nullptr ? 1 : 0;
  for (const View& view : loaded_) {
    operands.push_back(&module.create_object(*view.bag, view.layout));
    history.emplace_back(&view, arguments++);
  }
  const auto value_of = [&](const View& view) {
    return std::find_if(history.rbegin(), history.rend(),
                        [&](const auto& entry) { return *entry.first == view; })
        ->second;
  };

  std::vector<Elementwise::Node> nodes;
  std::vector<Elementwise::Result> outcomes;
  std::vector<ir::Object*> results;
  int axis = 0;
  std::vector<const ir::Instr*> parts;
  for (const Member& member : members_) {
    int value = member.operands.empty() ? 0 : value_of(member.operands[0]);
    if (const auto* expression = op_of<Elementwise>(*member.instr)) {
      const int shift = arguments + static_cast<int>(nodes.size()) - expression->argument_count();
      for (Elementwise::Node node : expression->nodes()) {
        for (int& argument : std::span(node.arguments).first(arity(node.function)))
          argument = argument < expression->argument_count() ? value_of(member.operands[argument])
                                                             : argument + shift;
        nodes.push_back(node);
      }
      value = shift + expression->value_count() - 1;
    }
    // A copy has the name of the output that it fills, which is no work of its own.
    if (parts.empty() || member.instr->as<ir::Copy>() == nullptr) parts.push_back(member.instr);
    history.emplace_back(&member.result, value);
    if (member.readers == 0 && &member != &members_.back()) continue;
    const auto* reduce = op_of<ops::Reduce>(*member.instr);
    outcomes.push_back({value, reduce != nullptr ? std::optional(reduce->kind()) : std::nullopt});
    results.push_back(&module.create_object(*member.result.bag, member.result.layout));
    axis = member.axis.value_or(axis);
  }

  ir::Eval& fused = module.create_eval(
      std::make_shared<Elementwise>(arguments, std::move(nodes), std::move(outcomes), axis, product),
      operands, results);
  fused.label = joined_labels(parts);
  first.parent()->insert(&first, fused);
  for (const Member& member : members_) member.instr->erase();
}

}  // namespace plait::passes
