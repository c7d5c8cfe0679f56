// What the files behind `lower_sparse` share.
#pragma once

#include "backends/gpu/lowering/lowering.hpp"
#include "ops/sparse.hpp"
#include "ops/triangular.hpp"

namespace plait::gpu {

void lower_triangular_solve(const ir::Instr& instr, const ops::TriangularSolve& op, Lowering& gpu);

/// Calls `lower` with `result` if that is row-major, and otherwise with scratch, to be copied out.
template <class Lower>
void write_densely(const ir::Object& result, Lowering& gpu, const Lower& lower) {
  const Placed placed = gpu.place(result);
  const Layout dense = Layout::row_major(result.shape());
  if (placed.layout.strides == dense.strides) return lower(placed);
  const Placed staged = gpu.scratch(placed.dtype, dense);
  lower(staged);
  add_copy(gpu, staged, placed);
}

}  // namespace plait::gpu
