// Sorting, and scattering, which sorts its updates so that those for one row keep their order.
#include <array>

#include "backends/gpu/codegen/expression.hpp"
#include "backends/gpu/lowering/lowering.hpp"
#include "backends/gpu/lowering/matrices.hpp"
#include "ops/indexing.hpp"

namespace plait::gpu {
namespace {

void lower_sort(const ir::Instr& instr, const ops::Sort& sort, Lowering& gpu) {
  const Placed order =
      add_sort(gpu, with_last(gpu.place(instr.operand(0)), sort.axis()), sort.is_descending());
  const Placed result = with_last(gpu.place(instr.result()), sort.axis());
  add_copy(gpu, order.with({result.layout.shape, order.layout.strides}), result, 1);
}

void lower_scatter(const ir::Instr& instr, const ops::Scatter& scatter, Lowering& gpu) {
  const Placed indices = gpu.place(instr.operand(1));
  const Placed into = gpu.place(instr.result());
  add_copy(gpu, gpu.place(instr.operand(0)), into);
  const std::int64_t count = indices.layout.size();
  if (count == 0) return;

  const Placed rows = gpu.scratch(DType::int64, Layout::row_major({count}));
  Kernel find("ordering.cl", "find_rows");
  find.type("T", DType::int64)
      .pass("indices", indices)
      .walk({{"indices", indices.layout}})
      .pass("rows", rows);
  Launch launch = find.pass("count", count).pass("extent", into.layout.shape[0]).launch_over(count);
  launch.refuse = [](int /*code*/, std::int64_t index, std::int64_t extent) {
    ops::refuse_index("scatter", index, extent);
  };
  gpu.add("find rows", std::move(launch), 0);
  const Placed order = add_sort(gpu, rows, false);

  const std::array terms = {Term{"total", into.dtype}, Term{"update", into.dtype}};
  const std::int64_t columns = into.layout.shape[1];
  Kernel kernel("ordering.cl", "scatter");
  pass_matrices(kernel, "updates", gpu.place(instr.operand(2)), 0);
  pass_matrices(kernel, "into", into, 0);
  kernel.type("T", into.dtype)
      .pass("rows", rows)
      .pass("order", order)
      .pass("count", count)
      .pass("columns", columns);
  kernel.define("COMBINED",
                scatter.combine() ? gpu::apply(*scatter.combine(), terms, into.dtype).text : "update");
  gpu.add("scatter", kernel.launch_over(count * columns));
}

}  // namespace

Placed add_sort(Lowering& gpu, const Placed& keys, bool descending) {
  const Layout dense = Layout::row_major(keys.layout.shape);
  Placed from = gpu.scratch(DType::int64, dense);
  Placed into = gpu.scratch(DType::int64, dense);
  const std::int64_t length = dense.shape.back();
  for (std::int64_t width = 1; width == 1 || width < length; width *= 2) {
    Kernel kernel("ordering.cl", "merge");
    pass_matrices(kernel, "keys", keys, 0);
    kernel.type("T", keys.dtype).pass("from", from).pass("into", into).pass("count", dense.size());
    kernel.pass("length", length).pass("width", width).pass("descending", descending ? 1 : 0);
    gpu.add("merge", kernel.launch_over(dense.size()), 0);
    std::swap(from, into);
  }
  return from;
}

bool lower_ordering(const ir::Instr& instr, Lowering& gpu) {
  if (const auto* sort = ops::op_of<ops::Sort>(instr)) {
    lower_sort(instr, *sort, gpu);
  } else if (const auto* scatter = ops::op_of<ops::Scatter>(instr)) {
    lower_scatter(instr, *scatter, gpu);
  } else {
    return false;
  }
  return true;
}

}  // namespace plait::gpu
