// An expression runs a tile at a time, one node after another, with the values between them in the
// first-level cache. So memory is crossed once however long the expression, and no compiler is needed at run
// time.
#include "backends/cpu/tiling.hpp"

namespace plait::cpu {
namespace {

using ops::Elementwise;

/// A typical expression's five or six values, in float32, fill the first-level cache.
constexpr std::int64_t kTileElements = 1024;
/// A value's slot in the thread's scratch. The odd cache line keeps slots out of each other's cache sets.
constexpr std::size_t kSlotBytes = kTileElements * sizeof(double) + 5 * kAlignment;
/// Rows shorter than two vectors are better joined up by a copy.
constexpr std::int64_t kShortRow = 16;

class Expression {
 public:
  Expression(const Elementwise& op, const std::vector<Placed>& tensors, const Tiling& tiling) {
    std::vector<DType> dtypes;
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      const TiledTensor tensor(tensors[i], tiling, i);
      const bool is_joined = tiling.rows() == 1 || tensor.row_stride == tiling.columns();
      const bool in_place = tensor.column_stride == 1 && (is_joined || tiling.columns() >= kShortRow);
      // A row that repeats need be spread out only once.
      const bool one_row = tensor.row_stride == 0 && tiling.columns() >= kShortRow;
      tensors_.push_back({tensor, in_place, one_row, copy_kernel(tensor.element_bytes)});
      if (i > 0) dtypes.push_back(tensors[i].dtype);
    }
    for (const Elementwise::Node& node : op.nodes()) {
      const DType last = dtypes[node.arguments[arity(node.function) - 1]];
      const MapKernel kernel = node.function == ops::Function::cast ? cast_kernel(last, node.dtype)
                                                                    : map_kernel(node.function, last);
      nodes_.push_back(
          {node.arguments, arity(node.function), kernel, ops::element_loop(node.function, last, node.dtype)});
      dtypes.push_back(node.dtype);
    }
    for (const DType dtype : dtypes) element_bytes_.push_back(static_cast<std::int64_t>(size_of(dtype)));
  }

  void operator()(const Frame& frame, const Tiling::Tile& tile) const {
    Values values;
    std::size_t count = 0;
    const auto next_slot = [&] { return frame.local() + count * kSlotBytes; };

    for (const Tensor& operand : std::span(tensors_).subspan(1)) {
      const Strided<const std::byte> source = operand.tensor.in<const std::byte>(frame, tile);
      if (!operand.in_place)
        operand.copy(source, {next_slot(), tile.columns, 1}, operand.one_row ? 1 : tile.rows, tile.columns);
      values.data[count] = operand.in_place ? source.data : next_slot();
      const std::int64_t slot_pitch = operand.one_row ? 0 : tile.columns;
      values.pitch[count++] = operand.in_place ? source.row_stride : slot_pitch;
    }

    const Tensor& result = tensors_[0];
    const Strided<std::byte> target = result.tensor.in<std::byte>(frame, tile);
    for (const Node& node : nodes_) {
      const bool writes_result = &node == &nodes_.back() && result.in_place;
      const Rows<std::byte> into = writes_result ? Rows<std::byte>{target.data, target.row_stride}
                                                 : Rows<std::byte>{next_slot(), tile.columns};
      apply(node, values, count, into, tile.rows, tile.columns);
      values.data[count] = into.data;
      values.pitch[count++] = into.pitch;
    }
    if (!result.in_place)
      result.copy({values.data[count - 1], tile.columns, 1}, target, tile.rows, tile.columns);
  }

 private:
  struct Tensor {
    TiledTensor tensor;
    bool in_place;  // kernels use it where it lies, rather than through a slot
    bool one_row;
    CopyKernel copy;
  };

  /// Where each value lies. It is left uninitialised, since clearing it would take as long as a small tensor
  /// does.
  struct Values {
    std::array<const std::byte*, Elementwise::kMaxValues> data;
    std::array<std::int64_t, Elementwise::kMaxValues> pitch;
  };

  struct Node {
    std::array<int, 3> arguments;
    int arity;
    MapKernel kernel;
    ops::ElementLoop loop;  // used where there is no kernel
  };

  void apply(const Node& node, const Values& values, std::size_t value, Rows<std::byte> into,
             std::int64_t rows, std::int64_t columns) const {
    std::array<Rows<const std::byte>, 3> arguments;
    bool is_joined = into.pitch == columns;
    for (int i = 0; i < node.arity; ++i) {
      arguments[i] = {values.data[node.arguments[i]], values.pitch[node.arguments[i]]};
      is_joined = is_joined && arguments[i].pitch == columns;
    }
    if (is_joined) columns *= std::exchange(rows, 1);
    if (node.kernel != nullptr) return node.kernel(into, arguments.data(), rows, columns);

    for (std::int64_t row = 0; row < rows; ++row) {
      std::array<const void*, 3> starts{};
      for (int i = 0; i < node.arity; ++i)
        starts[i] = arguments[i].at(row * element_bytes_[node.arguments[i]]);
      node.loop(into.at(row * element_bytes_[value]), starts.data(), columns);
    }
  }

  std::vector<Tensor> tensors_;  // the result, then the operands
  std::vector<Node> nodes_;
  std::vector<std::int64_t> element_bytes_;  // of each value
};

/// Solvers and loops work out many single numbers, for which tiles and vectors would only be in the way.
class ScalarExpression {
 public:
  ScalarExpression(const Elementwise& op, const std::vector<Placed>& tensors) : result_(tensors[0].origin()) {
    std::vector<DType> dtypes;
    for (const Placed& operand : std::span(tensors).subspan(1)) {
      operands_.push_back(operand.origin());
      dtypes.push_back(operand.dtype);
    }
    for (const Elementwise::Node& node : op.nodes()) {
      const int last = node.arguments[arity(node.function) - 1];
      nodes_.push_back({{node.arguments[0], arity(node.function) > 1 ? node.arguments[1] : last, last},
                        ops::element_loop(node.function, dtypes[last], node.dtype)});
      dtypes.push_back(node.dtype);
    }
  }

  void operator()(const Frame& frame, std::int64_t /*task*/) const {
    std::array<const void*, Elementwise::kMaxValues> values;
    std::array<double, Elementwise::kMaxValues> slots;
    std::size_t count = 0;
    for (const Address operand : operands_) values[count++] = frame.at(operand);
    for (const auto& node : nodes_) {
      const auto [a, b, c] = node.arguments;
      void* const into = &node == &nodes_.back() ? static_cast<void*>(frame.at(result_)) : &slots[count];
      node.loop(into, std::array{values[a], values[b], values[c]}.data(), 1);
      values[count++] = into;
    }
  }

 private:
  struct Node {
    std::array<int, 3> arguments;
    ops::ElementLoop loop;
  };

  Address result_;
  std::vector<Address> operands_;
  std::vector<Node> nodes_;
};

}  // namespace

void lower_elementwise(const ir::Instr& instr, const Elementwise& op, PlanBuilder& builder) {
  std::vector<Placed> tensors = {builder.place(instr.result())};
  for (const ir::Object* operand : instr.operands()) tensors.push_back(builder.place(*operand));
  if (tensors[0].layout.size() == 1)
    return builder.add({.kernel = op.name(), .run = ScalarExpression(op, tensors)});

  std::vector<Layout> layouts(tensors.size());
  std::ranges::transform(tensors, layouts.begin(), &Placed::layout);

  const Tiling tiling(layouts, kTileElements);
  const double cycles = static_cast<double>(op.value_count() * (tiling.rows() * tiling.columns() + 100)) / 6;
  add_tiled_step(builder, {.kernel = op.name(), .local_bytes = op.value_count() * kSlotBytes}, tiling, cycles,
                 Expression(op, tensors, tiling));
}

}  // namespace plait::cpu
