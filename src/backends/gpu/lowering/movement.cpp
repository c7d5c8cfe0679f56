#include "ops/movement.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <map>

#include "backends/gpu/lowering/elementwise.hpp"
#include "backends/gpu/lowering/lowering.hpp"
#include "backends/gpu/lowering/matrices.hpp"
#include "ops/check.hpp"
#include "ops/indexing.hpp"
#include "ops/pad.hpp"

namespace plait::gpu {
namespace {

constexpr std::int64_t kTransposeTile = 32;

/// A type that is moved bit for bit.
DType word_for(DType dtype) {
  constexpr std::array kWords = {DType::uint8, DType::uint16, DType::uint32, DType::uint64};
  return kWords.at(std::countr_zero(size_of(dtype)));
}

Kernel movement_kernel(std::string name, DType dtype) {
  Kernel kernel("movement.cl", std::move(name));
  kernel.type("T", word_for(dtype));
  return kernel;
}

/// Returns a contiguous axis that fills at least half a tile, or -1.
int long_contiguous_axis(const Layout& layout) {
  for (int axis = 0; axis < layout.rank(); ++axis) {
    if (layout.strides[axis] == 1 && layout.shape[axis] >= kTransposeTile / 2) return axis;
  }
  return -1;
}

void add_transpose(Lowering& gpu, const Placed& from, const Placed& into, int read_axis, int write_axis,
                   double share) {
  const auto as_matrices = [&](const Placed& tensor) {
    return with_last(with_last(tensor, read_axis), write_axis - (write_axis > read_axis ? 1 : 0));
  };
  const std::int64_t rows = from.layout.shape[read_axis];
  const std::int64_t columns = from.layout.shape[write_axis];
  Kernel kernel = movement_kernel("transpose", from.dtype);
  pass_matrices(kernel, "from", as_matrices(from), from.layout.rank() - 2);
  pass_matrices(kernel, "into", as_matrices(into), from.layout.rank() - 2);
  kernel.define("TILE", kTransposeTile).pass("rows", rows).pass("columns", columns);
  const std::int64_t tiles = divide_up(rows, kTransposeTile) * divide_up(columns, kTransposeTile);
  gpu.add("transpose", kernel.launch(from.layout.size() / (rows * columns) * tiles), share);
}

void lower_concat(const ir::Instr& instr, const ops::Concat& concat, Lowering& gpu) {
  const Placed whole = gpu.place(instr.result());
  const std::vector<Layout> places = concat.places(instr);
  for (std::size_t i = 0; i < places.size(); ++i) {
    add_copy(gpu, gpu.place(instr.operand(i)), whole.with(places[i]),
             static_cast<double>(places[i].size()) / static_cast<double>(whole.layout.size()));
  }
}

void lower_pad(const ir::Instr& instr, const ops::Pad& pad, Lowering& gpu) {
  const Placed from = gpu.place(instr.operand(0));
  const Placed into = gpu.place(instr.result());
  if (into.layout.size() == 0) return;
  Shape axes;  // innermost first
  for (const int axis : into.layout.order()) {
    axes.insert(axes.begin(), {into.layout.shape[axis], into.layout.strides[axis], pad.before()[axis],
                               from.layout.shape[axis], from.layout.strides[axis]});
  }
  axes.push_back(0);  // a table cannot be empty
  Kernel kernel = movement_kernel("pad", from.dtype);
  kernel.pass("from", from).pass("into", into).pass("axes", gpu.table(axes)).fix("rank", into.layout.rank());
  kernel.pass("fill", pad.mode() == ops::Pad::Mode::constant ? gpu.place(instr.operand(1)) : from);
  kernel.pass("count", into.layout.size()).fix("mode", static_cast<int>(pad.mode()));
  gpu.add("pad", kernel.reach(2 * std::max(from.layout.bounds().second, into.layout.bounds().second))
                     .launch_over(into.layout.size()));
}

void lower_gather(const ir::Instr& instr, const ops::Gather& gather, Lowering& gpu) {
  const int axis = gather.axis();
  const Placed from = gpu.place(instr.operand(0));
  const Placed indices = gpu.place(instr.operand(1));
  const Placed into = gpu.place(instr.result());
  Layout others{into.layout.shape, from.layout.strides};
  others.strides[axis] = 0;
  const Layout along = gather.spread(indices.layout, into.layout.shape);

  Kernel kernel = movement_kernel("gather", from.dtype);
  kernel.pass("from", from).pass("indices", indices).pass("into", into).pass("count", into.layout.size());
  kernel.pass("extent", from.layout.shape[axis]).pass("stride", from.layout.strides[axis]);
  Launch launch = kernel.walk({{"into", into.layout}, {"from", others}, {"indices", along}})
                      .launch_over(into.layout.size());
  launch.refuse = [](int /*code*/, std::int64_t index, std::int64_t extent) {
    ops::refuse_index("gather", index, extent);
  };
  gpu.add("gather", std::move(launch));
}

void lower_check(const ir::Instr& instr, const ops::CheckStatus& check, Lowering& gpu) {
  const Placed from = gpu.place(instr.operand(0));
  const Placed into = gpu.place(instr.result());
  const std::int64_t count = into.layout.size();
  const std::vector<std::int32_t> failures = check.failing_statuses();
  Kernel kernel("control.cl", "check_status");
  kernel.define("FAILED", Control::kFirstOwn).pass("from", from).pass("into", into).pass("count", count);
  kernel.pass("failures", gpu.table(failures)).pass("failure_count", std::ssize(failures));
  Launch launch = kernel.walk({{"into", into.layout}, {"from", from.layout}}, true).launch_over(count);
  launch.refuse = [check, count](int /*code*/, std::int64_t status, std::int64_t position) {
    check.refuse(static_cast<std::int32_t>(status), position, count);
  };
  gpu.add("check status", std::move(launch));
}

void lower_shuffle(const ir::Shuffle& shuffle, Lowering& gpu) {
  std::map<std::int64_t, std::int64_t> sources;  // the last move to a place wins
  for (const auto [from, into] : shuffle.moves) sources[into] = from;
  std::vector<std::int64_t> moves;
  for (const auto& [into, from] : sources) moves.insert(moves.end(), {from, into});
  Kernel kernel = movement_kernel("shuffle", shuffle.from()->dtype());
  kernel.pass("from", gpu.address_of(*shuffle.from())).pass("into", gpu.address_of(*shuffle.into()));
  kernel.pass("moves", gpu.table(moves)).pass("count", std::ssize(sources));
  gpu.add("shuffle", kernel.launch_over(std::ssize(sources)));
}

}  // namespace

void add_copy(Lowering& gpu, const Placed& from, const Placed& into, double share) {
  const std::int64_t count = into.layout.size();
  const bool is_same = from.base == into.base && from.layout == into.layout;
  if (count == 0 || is_same) return;
  const int read_axis = long_contiguous_axis(from.layout);
  const int write_axis = long_contiguous_axis(into.layout);
  if (read_axis >= 0 && write_axis >= 0 && read_axis != write_axis)
    return add_transpose(gpu, from, into, read_axis, write_axis, share);
  const ops::Elementwise itself(1, {}, {{0}});
  const DType word = word_for(from.dtype);
  add_map({&itself, "copy", {{from.base, word, from.layout}}, {{into.base, word, into.layout}}}, share, gpu);
}

bool lower_movement(const ir::Instr& instr, Lowering& gpu) {
  const auto* shuffle = instr.as<ir::Shuffle>();
  if (instr.as<ir::Copy>() != nullptr || ops::op_of<ops::Reinterpret>(instr) != nullptr) {
    add_copy(gpu, gpu.place(instr.operand(0)), gpu.place(instr.result()), 1);
  } else if (const auto* concat = ops::op_of<ops::Concat>(instr)) {
    lower_concat(instr, *concat, gpu);
  } else if (const auto* gather = ops::op_of<ops::Gather>(instr)) {
    lower_gather(instr, *gather, gpu);
  } else if (const auto* pad = ops::op_of<ops::Pad>(instr)) {
    lower_pad(instr, *pad, gpu);
  } else if (const auto* check = ops::op_of<ops::CheckStatus>(instr)) {
    lower_check(instr, *check, gpu);
  } else if (shuffle != nullptr && shuffle->from() != shuffle->into()) {
    lower_shuffle(*shuffle, gpu);
  } else {
    return false;
  }
  return true;
}

}  // namespace plait::gpu
