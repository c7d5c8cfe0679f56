#include "backends/cpu/activation.hpp"

#include "backends/cpu/matmul.hpp"
#include "backends/cpu/tile_program.hpp"
#include "base/float_mode.hpp"

namespace plait::cpu {

Activation::Activation(const ir::Instr& instr, const ops::Epilogue& epilogue, const Placed& result,
                       PlanBuilder& builder, std::size_t slot_shift)
    : op(epilogue.activation) {
  if (op == nullptr) return;
  tensors.push_back(result);
  for (std::size_t slot = epilogue.activation_slot(); slot < epilogue.operand_count(); ++slot)
    tensors.push_back(builder.place(instr.operand(slot_shift + slot)));
}

runtime::Step Activation::after(runtime::Step step, std::int64_t most_columns, Blocks blocks) const {
  if (op == nullptr) return step;
  Sweep sweep{op.get(), tensors};
  sweep.tensors.push_back(tensors[0]);
  std::vector matrices = {Matrices(tensors[0])};  // one for each tensor of the tiling
  for (const Placed& tensor : sweep.tensors) matrices.emplace_back(tensor);
  std::vector<Layout> layouts;
  layouts.reserve(matrices.size());
  for (const Matrices& each : matrices)
    layouts.push_back({{each.rows, each.columns}, {each.row_stride, each.column_stride}});

  const auto most_elements = static_cast<std::int64_t>(kBufferBytes / size_of(tensors[0].dtype));
  const auto with_tiles_of = [&](std::int64_t elements) {
    return TileProgram(sweep, Tiling::of_matrices(layouts, elements, most_columns, !step.count_tasks));
  };
  // Small tiles only serve to keep buffers in the cache.
  TileProgram program = with_tiles_of(16 * most_elements);
  if (program.has_buffers()) program = with_tiles_of(most_elements);
  step.local_bytes = std::max(step.local_bytes, program.local_bytes());
  step.run = [run = std::move(step.run), program = std::move(program), matrices = std::move(matrices),
              blocks = std::move(blocks)](const Frame& frame, std::int64_t task) {
    run(frame, task);
    const FloatMode mode(/*flush_denormals=*/false);  // only the product itself may
    const auto activate = [&](const Block& block) {
      Tiling::Tile whole;
      whole.rows = block.rows.size();
      whole.columns = block.columns.size();
      for (std::size_t i = 0; const Matrices& each : matrices) {
        whole.offsets[i++] = each.offset(block.item) + block.rows.begin * each.row_stride +
                             block.columns.begin * each.column_stride;
      }
      program.run(frame, whole);
    };
    blocks(frame, task, std::cref(activate));  // which, unlike a copy, needs no allocation
  };
  return step;
}

void Activation::add_step(PlanBuilder& builder) const {
  if (op != nullptr) add_map(builder, *op, tensors, tensors[0]);
}

}  // namespace plait::cpu
