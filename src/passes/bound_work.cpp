// A program with lengths is an ordinary one, which works on whole capacities and masks what it sums. This
// pass goes backwards through it, as Halide's bounds inference does, and finds how much of each result its
// readers need. A mask that nobody reads past its length is then dropped.
//
// Whatever the analysis cannot follow is needed whole, so it can only cost time.
#include <algorithm>
#include <bit>
#include <numeric>
#include <ranges>

#include "base/shape.hpp"
#include "ir/table.hpp"
#include "ops/lengths.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace plait::passes {
namespace {

using ir::Layout;
using ir::Length;
using ir::Reach;
using Lengths = std::vector<Length>;

/// A longer list of terms would take longer to evaluate than it saves.
constexpr std::size_t kMostTerms = 4;

Lengths whole(const Shape& shape) {
  Lengths lengths;
  for (const std::int64_t extent : shape) lengths.push_back({extent});
  return lengths;
}

bool has_same_slope(const Length::Term& a, const Length::Term& b) {
  return a.bag == b.bag && a.element == b.element && a.scale == b.scale && a.divisor == b.divisor;
}

/// Makes `length` at least `other`.
void widen(Length& length, const Length& other, std::int64_t capacity) {
  length.least = std::max(length.least, other.least);
  for (const Length::Term& term : other.terms) {
    const auto twin = std::ranges::find_if(length.terms, std::bind_front(has_same_slope, term));
    if (twin == length.terms.end()) {
      length.terms.push_back(term);
    } else {
      twin->offset = std::max(twin->offset, term.offset);
    }
  }
  if (length.least >= capacity || length.terms.size() > kMostTerms) length = {capacity};
}

bool is_within(const Length& length, const Length& limit) {
  const auto is_covered = [&](const Length::Term& term) {
    return std::ranges::any_of(limit.terms, [&](const Length::Term& other) {
      return has_same_slope(term, other) && term.offset <= other.offset;
    });
  };
  return length.least <= limit.least && std::ranges::all_of(length.terms, is_covered);
}

/// At least `floor((scale * length + offset) / divisor)`.
Length scaled(Length length, std::int64_t scale, std::int64_t offset, std::int64_t divisor) {
  length.least = length.least > 0 ? floor_div(scale * length.least + offset, divisor) : 0;
  for (Length::Term& term : length.terms) {
    const std::int64_t common = std::gcd(scale * term.scale, divisor * term.divisor);
    term = {term.bag, term.element, scale * term.scale / common,
            floor_div(scale * term.offset + offset * term.divisor, common), divisor * term.divisor / common};
  }
  return length;
}

/// The positions of a layout modulo `period`, if no axis wraps round it. It then leaves out the axes that
/// step by whole periods.
std::optional<Layout> within_period(Layout layout, std::int64_t period) {
  layout.offset %= period;
  for (std::int64_t& stride : layout.strides) stride = stride % period == 0 ? 0 : stride;
  const auto [first, end] = layout.bounds();
  return first >= 0 && end <= period ? std::optional(layout) : std::nullopt;
}

/// How much of `axis` of `written` is read by the first `lengths` of `view`, which lies in the same Bag.
Length needed_along(const ir::Object& written, int axis, const Layout& view, const Lengths& lengths) {
  const Layout& layout = written.layout();
  const std::int64_t stride = layout.strides[axis];
  const std::int64_t capacity = layout.shape[axis];
  std::int64_t period = written.bag().size();
  for (int other = 0; other < layout.rank(); ++other) {
    if (layout.shape[other] > 1 && layout.strides[other] > stride)
      period = std::min(period, layout.strides[other]);
  }
  const std::optional<Layout> own = within_period(layout, period);
  const std::optional<Layout> read = within_period(view, period);
  if (capacity == 1 || stride <= 0 || !own || !read) return {capacity};

  // The outermost axis that has a length decides. The others count at their capacities.
  const std::int64_t last = read->bounds().second - 1 - own->offset;
  for (const std::vector<int> order = read->order(); const int open : std::views::all(order)) {
    const std::int64_t step = read->strides[open];
    if (lengths[open].least >= view.shape[open] || step <= 0) continue;
    const std::int64_t first = last - step * (view.shape[open] - 1);
    if (floor_div(first, stride) == floor_div(last, stride)) break;
    if (floor_div(first, stride) + 1 >= capacity) return {capacity};
    return scaled(lengths[open], step, first - step + stride, stride);
  }
  return {std::clamp<std::int64_t>(floor_div(last, stride) + 1, 0, capacity)};
}

/// The axis of `view` that is `axis` of `written`, if there is one.
std::optional<int> same_axis(const Layout& written, int axis, const Layout& view) {
  for (int other = 0; other < view.rank() && view.offset == written.offset; ++other) {
    if (view.shape[other] == written.shape[axis] && view.strides[other] == written.strides[axis])
      return other;
  }
  return std::nullopt;
}

Length length_in(const ir::Object& scalar) {
  if (is_constant(scalar)) return {std::max<std::int64_t>(convert<std::int64_t>(uniform_value(scalar)), 0)};
  return {0, {{&scalar.bag(), scalar.layout().offset}}};
}

class Bounder {
 public:
  Bounder(ir::Module& module, const Target& target, const std::vector<ir::Instr*>& instructions)
      : module_(&module), target_(&target) {
    for (std::size_t next = 0; const ir::Instr* instr : instructions) positions_[*instr] = next++;
  }

  /// Its readers must have been visited.
  void visit(ir::Instr& instr) {
    const auto* eval = instr.as<ir::Eval>();
    const auto* mask = ops::op_of<ops::Mask>(instr);
    const bool is_in_place =
        mask != nullptr && !mask->fill() && &instr.operand(0).bag() == &instr.result().bag();
    if (is_in_place ||
        (mask != nullptr && is_malleable(instr.result().bag()) && reads_[instr.result().bag()].empty())) {
      const ir::Object& length = instr.operand(1);  // which other instructions now read
      reads_[length.bag()].push_back({&length.bag(), length.layout(), {}});
      return instr.erase();
    }

    const bool computes = eval != nullptr || instr.as<ir::Copy>() != nullptr;
    const bool stops = computes && target_->stops_at_lengths(instr);
    // A kernel that does not stop would meet whatever lies past the lengths, and might refuse it.
    const bool follows = stops || (computes && !can_fail(instr));
    const Lengths needed = follows ? needed_of(instr) : Lengths();
    const std::vector<ir::Type> types = eval != nullptr ? eval->operand_types() : std::vector<ir::Type>();

    for (std::size_t slot = 0; slot < instr.operands().size(); ++slot) {
      Read read{&instr.operand(slot).bag(), instr.operand(slot).layout(), whole(instr.operand(slot).shape())};
      std::vector<Reach> reaches(read.layout.rank());
      for (int axis = 0; follows && axis < read.layout.rank(); ++axis) {
        const Reach reach = reaches[axis] =
            eval != nullptr ? eval->op()->reach(types, slot, axis) : Reach::aligned(axis);
        if (reach.kind == Reach::Kind::aligned) read.lengths[axis] = needed[reach.index];
        if (reach.kind == Reach::Kind::counted) read.lengths[axis] = length_in(instr.operand(reach.index));
      }
      const ir::Object* view = &instr.operand(slot);
      while (const ir::Object* source = unmasked(instr, *view, read.lengths, reaches, stops)) view = source;
      read = {&view->bag(), view->layout(), std::move(read.lengths)};
      if (stops || view != &instr.operand(slot))
        instr.set_operand(slot, &bounded(*view, stops ? read.lengths : Lengths()));
      if (is_transient(*read.bag) && read.layout.size() > 0) reads_[*read.bag].push_back(std::move(read));
    }
    for (std::size_t slot = 0; stops && slot < instr.results().size(); ++slot)
      instr.set_result(slot, &bounded(instr.result(slot), needed));
  }

 private:
  struct Read {
    ir::Bag* bag;
    Layout layout;
    Lengths lengths;
  };

  ir::Object& bounded(const ir::Object& view, const Lengths& lengths) const {
    ir::Object& object = module_->create_object(view.bag(), view.layout());
    const auto is_whole = [](const Length& length, std::int64_t extent) { return length.least >= extent; };
    if (!lengths.empty() && !std::ranges::equal(lengths, view.shape(), is_whole)) object.lengths = lengths;
    return object;
  }

  /// Whether the number that `term` reads is there when `instr` runs, and stays.
  bool is_ready(const Length::Term& term, const ir::Instr& instr) {
    if (term.bag->kind() == Kind::state) return false;
    for (const ir::Object* view : term.bag->objects()) {
      const auto [first, end] = view->layout().bounds();
      for (const ir::Instr* writer : view->writers()) {
        if (first <= term.element && term.element < end && positions_[*writer] >= positions_[instr])
          return false;
      }
    }
    return true;
  }

  /// For each axis, the most that is needed of any result.
  Lengths needed_of(const ir::Instr& instr) {
    Shape shape = instr.result().shape();
    for (const ir::Object* result : instr.results()) {
      if (result->shape().size() != shape.size()) return {};
      std::ranges::transform(shape, result->shape(), shape.begin(), std::ranges::max);
    }
    Lengths needed(shape.size());
    for (const ir::Object* result : instr.results()) {
      if (!is_transient(result->bag()) || result->bag().is_used_directly() || result->layout().size() == 0)
        return whole(shape);
      for (const Read& read : reads_[result->bag()]) {
        for (int axis = 0; axis < std::ssize(shape); ++axis)
          widen(needed[axis], needed_along(*result, axis, read.layout, read.lengths), shape[axis]);
      }
    }
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (!std::ranges::all_of(needed[axis].terms,
                               [&](const Length::Term& term) { return is_ready(term, instr); }))
        needed[axis] = {shape[axis]};
    }
    return needed;
  }

  /// If `view` is of a Mask's result, and `reader` could as well read the Mask's operand: that view. It then
  /// cuts `lengths` to the Mask's.
  const ir::Object* unmasked(const ir::Instr& reader, const ir::Object& view, Lengths& lengths,
                             const std::vector<Reach>& reaches, bool stops) {
    const ir::Instr* instr = mask_behind(view);
    if (instr == nullptr || !can_be_delayed(*instr, reader)) return nullptr;
    const ops::Mask& mask = *ops::op_of<ops::Mask>(*instr);
    const ir::Object& masked = instr->result();
    const Length length = length_in(instr->operand(1));
    const std::optional<Layout> layout = view.layout().follow(masked.layout(), instr->operand(0).layout());
    if (!layout ||
        !std::ranges::all_of(length.terms, [&](const Length::Term& term) { return is_ready(term, reader); }))
      return nullptr;

    if (!is_within(needed_along(masked, mask.axis(), view.layout(), lengths), length)) {
      const std::optional<int> axis = same_axis(masked.layout(), mask.axis(), view.layout());
      if (!axis) return nullptr;
      const Reach& reach = reaches[*axis];
      const bool is_padding =
          stops && reach.kind == Reach::Kind::padded && mask.fill() &&
          std::bit_cast<std::uint64_t>(*mask.fill()) == std::bit_cast<std::uint64_t>(reach.fill);
      // An expression's other operands may matter further on.
      if (mask.fill() ? !is_padding : ops::op_of<ops::Elementwise>(reader) != nullptr) return nullptr;
      lengths[*axis] = length;
    }
    return &module_->create_object(instr->operand(0).bag(), *layout);
  }

  ir::Module* module_;
  const Target* target_;
  ir::Table<std::size_t> positions_;
  ir::Table<std::vector<Read>> reads_;  // of each transient Bag
};

bool takes_lengths(const ir::Instr* instr) {
  return ops::op_of<ops::Mask>(*instr) != nullptr || ops::op_of<ops::Append>(*instr) != nullptr ||
         ops::op_of<ops::Repack>(*instr) != nullptr;
}

}  // namespace

void bound_work(ir::Module& module, const Target& target) {
  const std::vector<ir::Instr*> instructions = module.instructions();
  if (target.stops_at_lengths == nullptr || std::ranges::none_of(instructions, takes_lengths)) return;
  Bounder bounder(module, target, instructions);
  for (ir::Instr* instr : std::views::reverse(instructions)) bounder.visit(*instr);
}

}  // namespace plait::passes
