// Resizing, and sampling at points that are data.
#include "backends/gpu/lowering/lowering.hpp"
#include "ops/vision/sample.hpp"
#include "ops/window.hpp"

namespace plait::gpu {
namespace {

/// Passes the taps of one axis as `name`, and returns the layout that gives each element's position along it.
/// `change` is null for an axis that is not there.
Layout pass_taps(Kernel& kernel, const std::string& name, const ops::Resize& op,
                 const ops::Resize::Change* change, const Placed& from, const Shape& shape, Lowering& gpu) {
  Layout positions{shape, Shape(shape.size())};
  std::vector<ops::Resize::Tap> taps = {{0, 1}};
  const std::int64_t count = change != nullptr ? op.tap_count(*change) : 1;
  if (change != nullptr) {
    positions.strides[change->axis] = 1;
    taps.resize(shape[change->axis] * count);
    for (std::int64_t i = 0; i < shape[change->axis]; ++i) op.find_taps(*change, i, &taps[i * count]);
  }
  const std::int64_t stride = change != nullptr ? from.layout.strides[change->axis] : 0;
  Shape offsets(taps.size());
  std::ranges::transform(taps, offsets.begin(),
                         [&](const ops::Resize::Tap& tap) { return tap.source * stride; });
  const Pointer weights = ops::visit_wide_float(from.dtype, [&]<class T>() {
    std::vector<T> numbers(taps.size());
    std::ranges::transform(taps, numbers.begin(),
                           [](const ops::Resize::Tap& tap) { return static_cast<T>(tap.weight); });
    return op.interpolates() ? gpu.table(numbers) : Pointer();
  });
  kernel.pass(name + "_offsets", gpu.table(offsets))
      .pass(name + "_weights", weights)
      .fix(name + "_taps", count);
  kernel.reach(std::ssize(taps));
  return positions;
}

void lower_resize(const ir::Instr& instr, const ops::Resize& op, Lowering& gpu) {
  const Placed from = gpu.place(instr.operand(0));
  const Placed into = gpu.place(instr.result());
  const Shape& shape = into.layout.shape;
  if (into.layout.size() == 0) return;
  Layout others{shape, from.layout.strides};
  for (const ops::Resize::Change& change : op.changes()) others.strides[change.axis] = 0;
  Kernel kernel("resample.cl", "resize");
  const Layout rows = pass_taps(kernel, "row", op, op.changes().size() == 2 ? op.changes().data() : nullptr,
                                from, shape, gpu);
  const Layout columns = pass_taps(kernel, "column", op, &op.changes().back(), from, shape, gpu);
  kernel.type("T", from.dtype).define("INTERPOLATES", op.interpolates() ? 1 : 0);
  kernel.pass("from", from).pass("into", into).pass("count", into.layout.size());
  kernel.walk({{"into", into.layout}, {"from", others}, {"row", rows}, {"column", columns}});
  gpu.add(op.name(), kernel.launch_over(into.layout.size()));
}

void lower_sample(const ir::Instr& instr, const ops::Sample& op, Lowering& gpu) {
  const Placed maps = gpu.place(instr.operand(0));
  const Placed into = gpu.place(instr.result());
  const ops::Map3 map(maps.layout);
  const int axes = maps.layout.rank() - 2;
  Kernel kernel("resample.cl", "sample");
  kernel.type("T", maps.dtype).define("AXES", axes).define("WIDTH", op.width());
  kernel.define("OUTSIDE", static_cast<int>(op.outside())).define("UNITS", static_cast<int>(op.units()));
  std::vector<std::pair<std::string, Layout>> layouts = {
      {"into", into.layout}, {"maps", {into.layout.shape, {map.batch_stride, map.channel_stride, 0}}}};
  for (int axis = 0; axis < 3; ++axis) {
    const std::string letter(1, "zyx"[axis]);
    const Placed coordinates = gpu.place(instr.operand(1 + std::max(axis + axes - 3, 0)));
    const Shape& strides = coordinates.layout.strides;
    layouts.emplace_back(letter + "s", Layout{into.layout.shape, {strides[0], 0, strides[1]}});
    kernel.pass(letter + "s", coordinates).pass(letter + "_step", map.strides.at(axis));
    kernel.pass(std::array{"depth", "height", "width"}.at(axis), map.extents.at(axis));
  }
  kernel.pass("maps", maps).pass("into", into).pass("count", into.layout.size()).walk(layouts);
  gpu.add(op.name(), kernel.launch_over(into.layout.size()));
}

}  // namespace

bool lower_resampling(const ir::Instr& instr, Lowering& gpu) {
  if (const auto* resize = ops::op_of<ops::Resize>(instr)) {
    lower_resize(instr, *resize, gpu);
  } else if (const auto* sample = ops::op_of<ops::Sample>(instr)) {
    lower_sample(instr, *sample, gpu);
  } else {
    return false;
  }
  return true;
}

}  // namespace plait::gpu
