// The ops that move elements by lengths. Their strides or offsets are known only at run time, so they cannot
// be tiled ahead as other copies are.
#include "ops/lengths.hpp"

#include "backends/cpu/lowerings.hpp"
#include "base/fail.hpp"

namespace plait::cpu {
namespace {

using ops::Index;

/// A task takes blocks of about this many elements.
constexpr std::int64_t kMovedBlock = 4096;
constexpr double kCyclesPerMovedBlock = kMovedBlock / 4.0;

Index to_index(const Shape& shape) {
  Index index{};
  std::ranges::copy(shape, index.begin());
  return index;
}

std::int64_t scalar_in(const Frame& frame, const Address& address, std::int64_t most) {
  return std::clamp<std::int64_t>(*frame.at<const std::int64_t>(address), 0, most);
}

/// A strided copy that is laid out at run time, with the axes that are adjacent on both sides merged.
class BoxCopy {
 public:
  /// `order` has the axes from the innermost.
  BoxCopy(std::span<const int> order, const Index& extents, const Index& from, const Index& into) {
    for (const int axis : order) {
      size_ *= extents[axis];
      if (extents[axis] == 1) continue;
      Axis& last = axes_[std::max(rank_, 1) - 1];
      if (rank_ > 0 && from[axis] == last.from * last.extent && into[axis] == last.into * last.extent) {
        last.extent *= extents[axis];
      } else {
        axes_[rank_++] = {extents[axis], from[axis], into[axis]};
      }
    }
  }

  std::int64_t size() const { return size_; }

  /// Copies the elements in `range`, counted from the innermost axis.
  void run(CopyKernel copy, std::int64_t bytes, const std::byte* from, std::byte* into, Range range) const {
    const auto [columns, rows] = std::pair(axes_[0], axes_[1]);
    while (range.begin < range.end) {
      std::int64_t source = 0;
      std::int64_t target = 0;
      for (std::int64_t axis = 0, rest = range.begin; rest > 0; rest /= axes_[axis++].extent) {
        source += rest % axes_[axis].extent * axes_[axis].from;
        target += rest % axes_[axis].extent * axes_[axis].into;
      }
      const std::int64_t width = std::min(range.size(), columns.extent - range.begin % columns.extent);
      const std::int64_t rows_left = rows.extent - range.begin / columns.extent % rows.extent;
      const std::int64_t height = width < columns.extent ? 1 : std::min(range.size() / width, rows_left);
      copy({from + source * bytes, rows.from, columns.from}, {into + target * bytes, rows.into, columns.into},
           height, width);
      range.begin += height * width;
    }
  }

 private:
  struct Axis {
    std::int64_t extent = 1;
    std::int64_t from = 1;
    std::int64_t into = 1;
  };

  std::array<Axis, limits::kRank> axes_;
  int rank_ = 0;
  std::int64_t size_ = 1;
};

std::vector<int> from_innermost(const Layout& layout) {
  std::vector<int> order = layout.order();
  std::ranges::reverse(order);
  return order;
}

/// Adds a step for the copies that `for_each_copy(frame, visit)` lists, as `visit(box, from, into)`.
template <class ForEachCopy>
void add_moves(PlanBuilder& builder, const std::string& name, const Placed& result,
               const ForEachCopy& for_each_copy) {
  const auto count = [=](const Frame& frame) {
    std::int64_t size = 0;
    for_each_copy(frame, [&](const BoxCopy& box, const std::byte* /*from*/, std::byte* /*into*/) {
      size += box.size();
    });
    return ceil_div(size, kMovedBlock);
  };
  const auto bytes = static_cast<std::int64_t>(size_of(result.dtype));
  const auto run = [=, copy = copy_kernel(bytes)](const Frame& frame, Range blocks) {
    Range left{blocks.begin * kMovedBlock, blocks.end * kMovedBlock};
    for_each_copy(frame, [&](const BoxCopy& box, const std::byte* from, std::byte* into) {
      box.run(copy, bytes, from, into,
              {std::max<std::int64_t>(left.begin, 0), std::min(left.end, box.size())});
      left = {left.begin - box.size(), left.end - box.size()};
    });
  };
  add_open_step(builder, {name}, ceil_div(result.layout.size(), kMovedBlock), kCyclesPerMovedBlock, count,
                run);
}

/// A part of a result, and its length along the axis on which the parts follow each other.
struct AppendedPart {
  Placed tensor;
  Length length;
};

void append_parts(const ir::Instr& instr, const std::string& name, int axis, std::vector<AppendedPart> parts,
                  PlanBuilder& builder) {
  const Placed result = builder.place(instr.result());
  std::vector<Length> lengths;
  lengths.reserve(result.layout.rank());
  for (int i = 0; i < result.layout.rank(); ++i) lengths.push_back(result.length(i));
  const bool is_in_place = parts[0].tensor.origin() == result.origin();

  const auto for_each_copy = [=, order = from_innermost(result.layout), parts = std::move(parts),
                              strides = to_index(result.layout.strides)](const Frame& frame,
                                                                         const auto& visit) {
    Index extents;
    std::ranges::transform(lengths, extents.begin(), [&](const Length& length) { return length.in(frame); });
    const std::int64_t end = extents[axis];
    const auto step = strides[axis] * static_cast<std::int64_t>(size_of(result.dtype));
    for (std::int64_t start = 0; const auto& [tensor, length] : parts) {
      extents[axis] = std::min(length.in(frame), end - start);
      if (!is_in_place || &tensor != &parts[0].tensor) {
        visit(BoxCopy(order, extents, to_index(tensor.layout.strides), strides), frame.at(tensor.origin()),
              frame.at(result.origin()) + start * step);
      }
      start += extents[axis];
    }
  };
  add_moves(builder, name, result, for_each_copy);
}

AppendedPart place_part(const ir::Object& part, int axis, const ir::Object& scalar, PlanBuilder& builder) {
  Length length(part.shape()[axis]);
  length.least = 0;
  length.terms.push_back({builder.place(scalar).origin()});
  return {builder.place(part), length};
}

void lower_append(const ir::Instr& instr, const ops::Append& op, PlanBuilder& builder) {
  const std::size_t count = instr.operands().size() / 2;
  std::vector<AppendedPart> parts;
  parts.reserve(count);
  for (std::size_t i = 0; i < count; ++i)
    parts.push_back(place_part(instr.operand(i), op.axis(), instr.operand(count + i), builder));
  append_parts(instr, op.name(), op.axis(), std::move(parts), builder);
}

void lower_mask(const ir::Instr& instr, const ops::Mask& op, PlanBuilder& builder) {
  std::vector parts = {place_part(instr.operand(0), op.axis(), instr.operand(1), builder)};
  if (op.fill()) {
    const auto [dtype, shape] = instr.result().type();
    const Array fill = to_array(dtype, {}, std::vector{*op.fill()});
    const auto write = [fill](std::byte* into, auto /*sources*/, std::int64_t /*task*/) {
      std::memcpy(into, fill.data(), fill.size_bytes());
    };
    const Address address =
        builder.derive({fmt::format("{} {}", dtype, *op.fill()), {}, size_of(dtype), 1, write});
    parts.push_back({{address, dtype, Layout().broadcast_to(shape)}, shape[op.axis()]});
  }
  append_parts(instr, op.name(), op.axis(), std::move(parts), builder);
}

void lower_repack(const ir::Instr& instr, const ops::Repack& op, PlanBuilder& builder) {
  const Placed from = builder.place(instr.operand(0));
  const Placed into = builder.place(instr.result());
  const Layout& spread = (op.packs() ? from : into).layout;
  const Layout& vector = (op.packs() ? into : from).layout;
  std::vector<std::pair<int, Address>> lengths;
  for (std::size_t slot = 1; const int axis : op.axes())
    lengths.emplace_back(axis, builder.place(instr.operand(slot++)).origin());

  const auto for_each_copy = [=, packs = op.packs(), order = from_innermost(Layout::row_major(spread.shape))](
                                 const Frame& frame, const auto& visit) {
    Index extents = to_index(spread.shape);
    for (const auto& [axis, address] : lengths) extents[axis] = scalar_in(frame, address, extents[axis]);
    Index dense;
    std::int64_t size = 1;
    for (const int axis : order) dense[axis] = vector.strides[0] * std::exchange(size, size * extents[axis]);
    if (size > vector.shape[0]) return;  // the lengths come from a run that is about to fail
    const Index strides = to_index(spread.strides);
    visit(BoxCopy(order, extents, packs ? strides : dense, packs ? dense : strides), frame.at(from.origin()),
          frame.at(into.origin()));
  };
  add_moves(builder, op.name(), into, for_each_copy);
}

void lower_nonzero(const ir::Instr& instr, PlanBuilder& builder) {
  const Placed flags = builder.place(instr.operand(0));
  const Placed into = builder.place(instr.result());
  const auto run = [=, length = flags.length(0)](const Frame& frame, std::int64_t /*task*/) {
    ops::NonZero::list({flags.dtype, frame.at(flags.base), &flags.layout}, length.in(frame),
                       {into.dtype, frame.at(into.base), &into.layout});
  };
  builder.add({"nonzero", 1, run});
}

}  // namespace

bool lower_lengths(const ir::Instr& instr, PlanBuilder& builder) {
  if (const auto* mask = ops::op_of<ops::Mask>(instr)) {
    lower_mask(instr, *mask, builder);
  } else if (const auto* append = ops::op_of<ops::Append>(instr)) {
    lower_append(instr, *append, builder);
  } else if (const auto* repack = ops::op_of<ops::Repack>(instr)) {
    lower_repack(instr, *repack, builder);
  } else if (ops::op_of<ops::NonZero>(instr) != nullptr) {
    lower_nonzero(instr, builder);
  } else {
    return false;
  }
  return true;
}

}  // namespace plait::cpu
