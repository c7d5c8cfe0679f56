// `argsort(x)[:k]` and `argsort(x)[-k:]` are how array programs ask for the k least or greatest. One pass
// over the line finds those.
#include <algorithm>

#include "ops/indexing.hpp"
#include "ops/movement.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace plait::passes {
namespace {

using ir::Layout;

/// A selection pays if it keeps no more than one element in so many. Values alone are quick to sort.
constexpr std::int64_t kLeastCutForPositions = 4;
constexpr std::int64_t kLeastCutForValues = 32;

/// The first place along `axis` of `result` that is read, and one past the last.
std::pair<std::int64_t, std::int64_t> places_read(const ir::Object& result, int axis) {
  Layout places{result.shape(), Shape(result.shape().size())};
  places.strides[axis] = 1;
  std::int64_t begin = result.shape()[axis];
  std::int64_t end = 0;
  for (const ir::Object* view : result.bag().objects()) {
    if (view->readers().empty() || view->layout().size() == 0) continue;
    const std::optional<Layout> read = view->layout().follow(result.layout(), places);
    if (!read) return {0, result.shape()[axis]};
    begin = std::min(begin, read->bounds().first);
    end = std::max(end, read->bounds().second);
  }
  return {begin, end};
}

template <class SortOp>
void shorten(ir::Module& module, ir::Instr& instr, const SortOp& sort) {
  constexpr bool kGivesValues = std::is_same_v<SortOp, ops::SortValues>;
  const ir::Object& result = instr.result();
  const int axis = sort.axis();
  const std::int64_t length = instr.operand(0).shape()[axis];
  if (!is_malleable(result.bag()) || result.shape()[axis] != length || concerns_lengths(instr)) return;
  const auto [begin, end] = places_read(result, axis);
  const std::int64_t count = std::min(end, length - begin);
  if (count == 0 || count > length / (kGivesValues ? kLeastCutForValues : kLeastCutForPositions)) return;

  // The end of a stable sort is the beginning of the opposite sort of the reversed line, backwards.
  const bool takes_end = count < end;
  const auto facing = [&](const Layout& layout) {
    return takes_end ? layout.slice(axis, length - 1, length, -1) : layout;
  };
  Shape shape = result.shape();
  shape[axis] = count;
  const Layout moved = facing({result.shape(), Layout::row_major(shape).strides});
  const auto can_move = [&](const ir::Object* view) {
    return view->layout().follow(result.layout(), moved).has_value();
  };
  if (!std::ranges::all_of(result.bag().objects(), can_move)) return;

  const ops::Primitives p(module, instr);
  const auto line = [&] { return &p.view(instr.operand(0), facing(instr.operand(0).layout())); };
  ir::Object* kept =
      &p.apply(std::make_shared<ops::Sort>(axis, count, sort.is_descending() != takes_end), {line()});
  if (kGivesValues) {
    kept = &p.apply(std::make_shared<ops::Gather>(axis), {line(), kept});
  } else if (takes_end) {
    ir::Object& last = p.constant(DType::int64, static_cast<double>(length - 1));
    kept = &p.map(ops::Function::sub, {&p.view(last, Layout().broadcast_to(shape)), kept});
  }
  move_views(result, kept->bag(), moved);
  instr.erase();
}

}  // namespace

void shorten_sorts(ir::Module& module, const Target& /*target*/) {
  for (ir::Instr* instr : module.instructions()) {
    if (const auto* positions = ops::op_of<ops::Sort>(*instr)) {
      shorten(module, *instr, *positions);
    } else if (const auto* values = ops::op_of<ops::SortValues>(*instr)) {
      shorten(module, *instr, *values);
    }
  }
}

}  // namespace plait::passes
