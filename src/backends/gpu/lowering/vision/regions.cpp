#include "ops/vision/regions.hpp"

#include "backends/gpu/lowering/lowering.hpp"
#include "ops/function.hpp"

namespace plait::gpu {

bool lower_region_align(const ir::Instr& instr, Lowering& gpu) {
  const auto* op = ops::op_of<ops::RegionAlign>(instr);
  if (op == nullptr) return false;
  const ops::RegionAlign::Grid& grid = op->grid();
  const Placed maps = gpu.place(instr.operand(0));
  const Placed into = gpu.place(instr.result());
  const auto along = [&](int axis, std::int64_t stride = 1) {
    Layout layout{into.layout.shape, Shape(4)};
    layout.strides[axis] = stride;
    return layout;
  };
  Launch launch = Kernel("regions.cl", "region_align")
                      .type("T", maps.dtype)
                      .define("MOST_SAMPLES", limits::kBinSamples)
                      .define("TOO_MANY_SAMPLES", Control::kFirstOwn)
                      .pass("maps", maps)
                      .pass("corners", gpu.row_major(instr.operand(1)))
                      .pass("images", gpu.row_major(instr.operand(2)))
                      .pass("into", into)
                      .walk({{"into", into.layout},
                             {"region", along(0)},
                             {"channel", along(1, maps.layout.strides[1])},
                             {"y", along(2)},
                             {"x", along(3)}})
                      .pass("count", into.layout.size())
                      .pass("batch", maps.layout.shape[0])
                      .pass("height", maps.layout.shape[2])
                      .pass("width", maps.layout.shape[3])
                      .pass("image_step", maps.layout.strides[0])
                      .pass("y_step", maps.layout.strides[2])
                      .pass("x_step", maps.layout.strides[3])
                      .pass("bins_down", grid.height)
                      .pass("bins_across", grid.width)
                      .pass("samples", grid.samples)
                      .pass_real("least_extent", grid.least_extent, maps.dtype)
                      .fix("takes_max", grid.takes_max ? 1 : 0)
                      .launch_over(into.layout.size());
  launch.refuse = [](int code, std::int64_t value, std::int64_t extent) {
    if (code == Control::kBadIndex) ops::refuse_index("region_align", value, extent);
    ops::RegionAlign::refuse_samples(value);
  };
  gpu.add(op->name(), std::move(launch));
  return true;
}

}  // namespace plait::gpu
