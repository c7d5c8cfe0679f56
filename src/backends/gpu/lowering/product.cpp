#include "backends/gpu/lowering/product.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "backends/gpu/codegen/expression.hpp"
#include "backends/gpu/codegen/packs.hpp"
#include "backends/gpu/lowering/matrices.hpp"
#include "base/fail.hpp"
#include "ops/encoding.hpp"
#include "ops/half_product.hpp"

namespace plait::gpu {
namespace {

constexpr std::int64_t kSide = 16;

/// The block of sums that one work-item keeps in registers.
struct Tile {
  std::int64_t rows;
  std::int64_t columns;

  std::int64_t groups(const Destination& into) const {
    return into.batches() * divide_up(into.rows(), kSide * rows) * divide_up(into.columns(), kSide * columns);
  }
};

/// A larger tile reads less for each multiplication, but needs enough work to fill the device, and wastes
/// more at the edges.
Tile choose_tile(const Lowering& gpu, const Destination& into, std::int64_t narrowest_pack) {
  const auto fit = [](std::int64_t extent) -> std::int64_t {
    if (extent <= kSide) return 1;
    return extent <= 2 * kSide ? 2 : 4;
  };
  const Tile small{fit(into.rows()), fit(into.columns())};
  const Tile tall{8, 4};
  const Tile square{8, 8};
  if (size_of(into.result.dtype) > 4 || into.rows() < kSide * tall.rows || small.columns < tall.columns)
    return small;
  // A compute unit has the registers for two square tiles, if a work-item reads one pack of each slab. They
  // may add an eighth to the work, at the edges.
  const bool wastes_little = 16 * square.groups(into) <= 9 * tall.groups(into);
  if (narrowest_pack >= 4 && wastes_little && 2 * square.groups(into) >= gpu.groups_to_fill()) return square;
  return tall.groups(into) >= gpu.groups_to_fill() ? tall : small;
}

/// Defines how a tile of sums that take `bytes` each passes through a group's memory. Returns a slab's depth.
std::int64_t define_slabs(Kernel& kernel, const Tile& tile, std::int64_t bytes) {
  const std::int64_t run = kPackBytes / bytes;
  const std::int64_t two_layers = 2 * (kSide * (tile.rows + tile.columns) + 2 * run) * bytes;
  const std::int64_t depth = kSide * two_layers <= kSharedBytes ? kSide : kSide / 2;
  kernel.define("ROWS", tile.rows).define("ROW_RUN", std::min(tile.rows, run));
  kernel.define("COLUMNS", tile.columns).define("COLUMN_RUN", std::min(tile.columns, run));
  kernel.define("DEPTH", depth).define("PADDING", run);
  if (tile.columns == 8) kernel.define("RESIDENT_GROUPS", 2);
  return depth;
}

/// Whether neighbours in memory lie along `axis` rather than along `other`.
bool runs_along(const Layout& layout, int axis, int other) {
  return layout.shape[other] == 1 ||
         (layout.shape[axis] > 1 && std::abs(layout.strides[axis]) <= std::abs(layout.strides[other]));
}

Factor factor_of(const Placed& matrices, int depth_axis, int other_axis) {
  const bool is_along_depth = runs_along(matrices.layout, depth_axis, other_axis);
  return {is_along_depth, widest_pack(matrices, is_along_depth ? depth_axis : other_axis, kPackBytes)};
}

/// A work-item reads `share` elements of each of the factor's slabs.
void define_reads(Kernel& kernel, const std::string& name, const Factor& factor, std::int64_t share) {
  kernel.define(name + "_ALONG_DEPTH", factor.is_along_depth ? 1 : 0);
  kernel.define(name + "_WIDTH", std::min(factor.width, share));
}

Placed scratch_for(Lowering& gpu, const Destination& into, std::int64_t pieces) {
  return gpu.scratch(into.result.dtype,
                     Layout::row_major({into.batches() * pieces, into.rows(), into.columns()}));
}

void pass_activation(Kernel& kernel, const Destination& into) {
  std::string text = "const T v0 = value;\n";
  for (int value = 1; const Placed& other : into.others) {
    const std::string name = fmt::format("other{}", value);
    pass_matrices(kernel.declare("GLOBAL const T* " + name), name, other, into.batch_rank);
    text += fmt::format("const T v{} = {}_element(b, r, c);\n", value++, name);
  }
  text += statements_of(*into.activation, std::vector(into.others.size() + 1, into.result.dtype));
  kernel.define("ACTIVATE(value, b, r, c)",
                fmt::format("{}value = v{}", text, into.activation->value_count() - 1));
}

void add_finish(Lowering& gpu, const Placed& parts, const Destination& into) {
  const std::int64_t count = into.result.layout.size();
  Kernel kernel("product.cl", "finish_product");
  into.pass_to(kernel);
  kernel.pass("parts", parts).pass("count", count).pass("rows", into.rows()).pass("columns", into.columns());
  gpu.add("finish product", kernel.pass("pieces", parts.layout.size() / count).launch_over(count), 0);
}

/// The transpose of each of `tensor`'s matrices, as BLAS would describe it, if it can.
std::optional<GemmShape::Matrix> blas_transpose(const Placed& tensor) {
  const Layout& layout = tensor.layout;
  const int row = layout.rank() - 2;
  const Layout batch_axes = axes_of(layout, 0, row);
  const std::optional<Layout> batch = batch_axes.reshape({batch_axes.size()});
  if (!batch || batch->strides[0] < 0) return std::nullopt;
  for (const auto& [outer, inner] : {std::pair(row, row + 1), std::pair(row + 1, row)}) {
    const std::int64_t leading = layout.shape[outer] == 1 ? layout.shape[inner] : layout.strides[outer];
    if ((layout.strides[inner] == 1 || layout.shape[inner] == 1) && leading >= layout.shape[inner] &&
        std::max({leading, layout.shape[outer], batch->size()}) <= std::numeric_limits<int>::max()) {
      return GemmShape::Matrix{outer != row, leading, batch->strides[0]};
    }
  }
  return std::nullopt;
}

/// Row-major c = a b is column-major c' = b' a'.
bool add_library_product(Lowering& gpu, const Placed& a, const Placed& b, const Destination& into) {
  // Below this many products, Plait's own kernel is as quick, needs no second launch for an epilogue, and can
  // run in a SpeculativeLoop.
  constexpr double kLeastProducts = 1 << 22;
  const std::int64_t depth = a.layout.shape.back();
  if (!is_wide_float(into.result.dtype) ||
      static_cast<double>(into.result.layout.size()) * static_cast<double>(depth) < kLeastProducts)
    return false;
  const auto left = blas_transpose(b);
  const auto right = blas_transpose(a);
  if (!left || !right || !gpu.has_gemm()) return false;

  const auto direct = blas_transpose(into.result);
  const bool is_direct = direct && !direct->is_transposed && !into.bias && !into.residual && !into.clamp &&
                         into.activation == nullptr;
  const Placed c = is_direct ? into.result : scratch_for(gpu, into, 1);
  const GemmShape shape = {a.dtype,        into.columns(), into.rows(), depth,
                           into.batches(), *left,          *right,      blas_transpose(c).value()};
  gpu.add("cuBLAS matmul", Gemm{shape, b.origin(), a.origin(), c.origin()});
  if (!is_direct) add_finish(gpu, c, into);
  return true;
}

}  // namespace

Destination Destination::of(const ir::Instr& instr, const ops::Product& op, Lowering& gpu, int batch_rank,
                            const std::function<Placed(const Placed&)>& view) {
  const Shape& shape = instr.result().shape();
  const auto per_feature = [&](std::size_t slot) {
    const Placed vector = gpu.place(instr.operand(slot));
    Layout layout{shape, Shape(shape.size()), vector.layout.offset};
    layout.strides[op.feature_axis(layout.rank())] = vector.layout.strides[0];
    return view(vector.with(layout));
  };
  const ops::Epilogue& epilogue = op.epilogue();
  Destination into{view(gpu.place(instr.result())), batch_rank};
  if (epilogue.scale) into.scale = per_feature(epilogue.scale_slot);
  if (epilogue.bias) into.bias = per_feature(epilogue.bias_slot());
  if (ops::op_of<ops::IntegerProduct>(instr) != nullptr)
    into.bias = per_feature(ops::IntegerProduct::kOffset);
  if (epilogue.residual) into.residual = view(gpu.place(instr.operand(epilogue.residual_slot())));
  if (epilogue.clamps()) into.clamp = {std::min(epilogue.low, epilogue.high), epilogue.high};
  into.activation = epilogue.activation.get();
  for (const ir::Object* other : instr.operands().subspan(epilogue.activation_slot()))
    into.others.push_back(view(gpu.place(*other)));
  return into;
}

std::int64_t Destination::batches() const { return axes_of(result.layout, 0, batch_rank).size(); }

void Destination::pass_to(Kernel& kernel) const {
  pass_matrices(kernel.type("T", result.dtype).declare("GLOBAL T* result"), "result", result, batch_rank);
  for (const auto& [name, tensor] : {std::pair("scale", &scale), {"bias", &bias}, {"residual", &residual}}) {
    if (*tensor)
      pass_matrices(kernel.declare(fmt::format("GLOBAL const T* {}", name)), name, **tensor, batch_rank);
  }
  if (activation != nullptr) pass_activation(kernel, *this);
  if (!clamp) return;
  kernel.define("CLAMPS", 1).declare("T low").declare("T high");
  kernel.pass_real("low", clamp->first, result.dtype).pass_real("high", clamp->second, result.dtype);
}

void pass_factors(Kernel& kernel, const ir::Instr& instr, std::int64_t features, Lowering& gpu) {
  const DType dtype = instr.result().dtype();
  const DType wrapping = size_of(dtype) == 8 ? DType::uint64 : DType::uint32;
  const DType widened = dtype == DType::float16 ? DType::float32 : dtype;
  kernel.type("A", is_float(dtype) ? widened : wrapping)
      .type("L", instr.operand(0).dtype())
      .type("R", instr.operand(1).dtype());
  const auto pass = [&](const std::string& name, const Placed& tensor) {
    pass_matrices(kernel.declare(fmt::format("GLOBAL const {}* {}", storage_type(tensor.dtype), name)), name,
                  tensor, 0);
  };
  std::string left = "(A)L_LOAD(x)";
  std::string right = "(A)R_LOAD(x)";
  const auto* encoded = ops::op_of<ops::EncodedMatMul>(instr);
  const ops::Encoding encoding = encoded != nullptr ? encoded->encoding() : ops::Encoding();
  if (ops::op_of<ops::IntegerProduct>(instr) != nullptr) {
    kernel.declare("GLOBAL const L* left_zero")
        .pass("left_zero", gpu.place(instr.operand(ops::IntegerProduct::kLeftZero)));
    pass("zeros", gpu.place(instr.operand(ops::IntegerProduct::kRightZero)));
    left += " - (A)left_zero[0]";
    right += fmt::format(" - (A)zeros_element(0, 0, (batch) * {} + (column))", features);
  } else if (encoding.kind == ops::Encoding::Kind::bfloat16) {
    right = "F32_OF_BITS((u32)(x) << 16)";
  } else if (encoded != nullptr && encoding.kind == ops::Encoding::Kind::integers) {
    pass("scales", gpu.place(instr.operand(2)));
    pass("zeros", gpu.place(instr.operand(3)));
    if (encoding.is_packed)
      right =
          fmt::format("(A)((x) >> (depth) % PER_ELEMENT * {} & {})", encoding.bits, (1 << encoding.bits) - 1);
    right = fmt::format(
        "({0} - (A)zeros_element(0, (depth) / {1}, column)) * scales_element(0, (depth) / {1}, column)",
        right, encoding.block);
  }
  kernel.define("PER_ELEMENT", encoding.per_element());
  kernel.define("LEFT(x)", fmt::format("({})", left))
      .define("RIGHT(x, batch, depth, column)", fmt::format("({})", right));
}

void add_product(Lowering& gpu, const std::string& name, Kernel kernel, const Factor& left, const Placed& b,
                 std::int64_t depth, const Destination& into) {
  const DType dtype = into.result.dtype;
  const int depth_axis = b.layout.rank() - 2;
  Factor right = factor_of(b, depth_axis, depth_axis + 1);
  if (right.is_along_depth && b.layout.shape[depth_axis] != depth)
    right.width = 1;  // an element holds several
  const Tile tile = choose_tile(gpu, into, std::min(left.width, right.width));
  // With one image, a network's late layers have few tiles and a great depth. The depth is then split
  // (split-K) to fill the device.
  constexpr std::int64_t kLeastPiece = 4 * kSide;
  const std::int64_t wanted =
      is_wide_float(dtype) ? std::min(gpu.groups_to_fill() / (2 * tile.groups(into)), depth / kLeastPiece)
                           : 1;
  const std::int64_t piece =
      kSide * divide_up(std::max<std::int64_t>(depth, 1), kSide * std::max<std::int64_t>(wanted, 1));
  const std::int64_t pieces = std::max<std::int64_t>(divide_up(depth, piece), 1);

  const Destination first = pieces == 1 ? into : Destination{scratch_for(gpu, into, pieces), 1};
  first.pass_to(kernel);
  pass_matrices(kernel, "b", b, depth_axis);
  const std::int64_t sum_bytes = size_of(dtype) == 8 ? 8 : 4;
  const std::int64_t slab = define_slabs(kernel, tile, sum_bytes);
  define_reads(kernel, "A", left, tile.rows * slab / kSide);
  define_reads(kernel, "B", right, tile.columns * slab / kSide);
  kernel.define("RESULT_WIDTH", widest_pack(first.result, first.result.layout.rank() - 1,
                                            std::min(tile.columns, kPackBytes / sum_bytes)));
  kernel.pass("rows", into.rows()).pass("columns", into.columns()).pass("depth", depth);
  kernel.pass("pieces", pieces).pass("piece", piece);
  gpu.add(fmt::format("{} {}x{}", name, kSide * tile.rows, kSide * tile.columns),
          kernel.launch(tile.groups(into) * pieces));
  if (pieces > 1) add_finish(gpu, first.result, into);
}

bool lower_products(const ir::Instr& instr, Lowering& gpu) {
  const auto* op = ops::op_of<ops::Product>(instr);
  if (op == nullptr || ops::conv_of(instr) != nullptr) return false;
  const Placed a = gpu.place(instr.operand(0));
  const Placed b = gpu.place(instr.operand(1));
  const int row = a.layout.rank() - 2;
  const Destination into = Destination::of(instr, *op, gpu, row, [](const Placed& tensor) { return tensor; });
  const bool is_plain =
      ops::op_of<ops::MatMul>(instr) != nullptr || ops::op_of<ops::HalfMatMul>(instr) != nullptr;
  if (is_plain && add_library_product(gpu, a, b, into)) return true;
  Kernel kernel("product.cl", "product");
  pass_matrices(kernel, "a", a, row);
  pass_factors(kernel, instr, 0, gpu);
  add_product(gpu, op->name(), std::move(kernel), factor_of(a, row + 1, row), b, a.layout.shape.back(), into);
  return true;
}

}  // namespace plait::gpu
