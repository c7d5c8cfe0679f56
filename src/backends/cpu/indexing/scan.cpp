// Running sums and products. Each line keeps the order and the wide total of the reference loop.
#include "backends/cpu/families.hpp"
#include "backends/cpu/odometer.hpp"
#include "kernels/planes.hpp"
#include "ops/indexing.hpp"

namespace plait::cpu {
namespace {

template <class T>
void scan_line(const std::byte* from, std::int64_t from_stride, std::byte* into, std::int64_t into_stride,
               std::int64_t length, bool adds) {
  const auto scan = [&](ops::Accumulator<T> total, auto combine) {
#pragma GCC unroll 4
    for (std::int64_t i = 0; i < length; ++i) {
      total = combine(total, convert<ops::Accumulator<T>>(load<T>(from, i * from_stride)));
      store(into, i * into_stride, convert<T>(total));
    }
  };
  if (adds) return scan(0, std::plus());
  scan(1, std::multiplies());
}

void scan_lines(const ops::Scan& op, const Placed& from, const Placed& into, PlanBuilder& builder) {
  const int axis = op.axis();
  const std::vector<int> order = order_ending_in(into.layout, {axis});
  const Odometer<2> lines({from.layout.permute(order), into.layout.permute(order)}, into.layout.rank() - 1);
  const std::int64_t length = into.layout.shape[axis];
  const auto scan = visit_dtype(into.dtype, []<class T>() { return &scan_line<T>; });
  const auto run = [=, adds = op.kind() == ops::Reduce::Kind::sum](const Frame& frame, Range range) {
    const auto bytes = static_cast<std::int64_t>(size_of(into.dtype));
    lines.for_each(range, [&](std::int64_t /*line*/, const auto& starts) {
      scan(frame.at(from.origin()) + starts[0] * bytes, from.layout.strides[axis],
           frame.at(into.origin()) + starts[1] * bytes, into.layout.strides[axis], length, adds);
    });
  };
  add_split_step(builder, {op.name()}, lines.size(), 10 + 3 * static_cast<double>(length), run);
}

/// Neighbouring lines, which lie along `across`, share a vector.
template <class T>
void scan_side_by_side(const ops::Scan& op, const Placed& from, const Placed& into, int across,
                       PlanBuilder& builder) {
  constexpr std::int64_t kMostColumns = 512;  // their totals stay in the first-level cache
  const int axis = op.axis();
  const std::vector<int> order = order_ending_in(into.layout, {axis, across});
  const Odometer<2> matrices({from.layout.permute(order), into.layout.permute(order)},
                             into.layout.rank() - 2);
  const std::int64_t rows = into.layout.shape[axis];
  const std::int64_t columns = into.layout.shape[across];
  const std::int64_t blocks = ceil_div(columns, kMostColumns);
  const auto run = [=, adds = op.kind() == ops::Reduce::Kind::sum,
                    scan = pick<T>(plane_kernels()).scan_columns](const Frame& frame, Range items) {
    for (std::int64_t item = items.begin; item < items.end; ++item) {
      const auto starts = matrices.at(item / blocks);
      const Range part = part_of(columns, blocks, item % blocks, kAlignment / sizeof(T));
      scan({frame.at<const T>(from.origin()) + starts[0] + part.begin, from.layout.strides[axis]},
           {frame.at<T>(into.origin()) + starts[1] + part.begin, into.layout.strides[axis]}, rows,
           part.size(), adds, frame.local<double>());
    }
  };
  add_split_step(builder, {.kernel = op.name(), .local_bytes = kMostColumns * sizeof(double)},
                 matrices.size() * blocks, static_cast<double>(rows * std::min(columns, kMostColumns)) / 2,
                 run);
}

}  // namespace

bool lower_scan(const ir::Instr& instr, PlanBuilder& builder) {
  constexpr std::int64_t kLeastColumns = 8;
  const auto* op = ops::op_of<ops::Scan>(instr);
  if (op == nullptr) return false;
  const Placed from = builder.place(instr.operand(0));
  const Placed into = builder.place(instr.result());
  const int inner = order_ending_in(into.layout).back();
  if (is_wide_float(into.dtype) && inner != op->axis() && into.layout.shape[inner] >= kLeastColumns &&
      from.layout.strides[inner] == 1 && into.layout.strides[inner] == 1) {
    ops::visit_wide_float(into.dtype,
                          [&]<class T>() { scan_side_by_side<T>(*op, from, into, inner, builder); });
  } else {
    scan_lines(*op, from, into, builder);
  }
  return true;
}

}  // namespace plait::cpu
