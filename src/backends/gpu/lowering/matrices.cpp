#include "backends/gpu/lowering/matrices.hpp"

#include <algorithm>
#include <numeric>

#include "base/fail.hpp"

namespace plait::gpu {

Layout axes_of(const Layout& layout, int begin, int end) {
  return {{layout.shape.begin() + begin, layout.shape.begin() + end},
          {layout.strides.begin() + begin, layout.strides.begin() + end}};
}

Placed with_last(const Placed& tensor, int axis) {
  std::vector<int> order(tensor.layout.rank());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
  return tensor.with(tensor.layout.permute(order));
}

void pass_matrices(Kernel& kernel, const std::string& name, const Placed& tensor, int batch_rank) {
  const int last = tensor.layout.rank() - 1;
  kernel.pass(name, tensor)
      .walk({{name + "_batch", axes_of(tensor.layout, 0, batch_rank)}}, true)
      .walk({{name + "_row", axes_of(tensor.layout, batch_rank, last)}}, true)
      .walk({{name + "_column", axes_of(tensor.layout, last, last + 1)}}, true)
      .define(name + "_element(batch, row, column)",
              fmt::format("{0}[{0}_batch_at(batch) + {0}_row_at(row) + {0}_column_at(column)]", name));
}

}  // namespace plait::gpu
