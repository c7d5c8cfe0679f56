// Ops that work along one axis: reductions, scans, softmax and the norms.
#include <algorithm>

#include "backends/gpu/codegen/packs.hpp"
#include "backends/gpu/lowering/elementwise.hpp"
#include "ops/indexing.hpp"
#include "ops/norm.hpp"

namespace plait::gpu {
namespace {

using Reduction = ops::Reduce::Kind;

/// How the lines of a tensor are divided among teams of work-items. See kernels/lines.cl.
class Lines {
 public:
  Lines(const Lowering& gpu, const Placed& x, int axis) : x_(x), axis_(axis), length_(x.layout.shape[axis]) {
    constexpr int kWarp = 32;
    const Layout starts = starts_of(x);
    count_ = starts.size();
    const auto is_nearer = [&](int other) {
      return starts.shape[other] > 1 && std::abs(starts.strides[other]) < std::abs(x.layout.strides[axis]);
    };
    if (length_ < kWarp / 2) return;
    if (count_ < kWarp || std::ranges::none_of(starts.order(), is_nearer)) {
      team_ = length_ < 4 * kGroupSize ? kWarp : kGroupSize;
    } else if (count_ < gpu.groups_to_fill() * kGroupSize) {
      team_ = kGroupSize / kWarp;
      spacing_ = kWarp;
    }
  }

  std::int64_t length() const { return length_; }
  std::int64_t team() const { return team_; }
  std::int64_t groups() const { return divide_up(count_, kGroupSize / team_); }

  /// Whether a team's members are neighbours, and have a few packs of `width` each.
  bool suits_packs(std::int64_t width) const {
    return team_ > 1 && spacing_ == 1 && length_ >= 2 * width * team_ && has_packs(x_, axis_, width);
  }

  Kernel kernel(std::string name) const {
    Kernel kernel("lines.cl", std::move(name));
    kernel.define("TEAM", team_).define("SPACING", spacing_).pass("lines", count_).pass("length", length_);
    return kernel;
  }

  /// Returns the kernel, with all the arguments that describe `x` and `y`.
  Kernel kernel(std::string name, const Placed& y) const {
    Kernel kernel = this->kernel(std::move(name));
    kernel.type("T", x_.dtype);
    kernel.pass("x", x_).pass("y", y).walk({{"x", starts_of(x_)}, {"y", starts_of(y)}});
    kernel.pass("x_step", x_.layout.strides[axis_]).pass("y_step", y.layout.strides[axis_]);
    return kernel;
  }

 private:
  Layout starts_of(const Placed& tensor) const { return tensor.layout.slice(axis_, 0, 1); }

  Placed x_;
  int axis_;
  std::int64_t length_;
  std::int64_t count_ = 0;
  int team_ = 1;
  int spacing_ = 1;
};

/// Defines COMBINE, IDENTITY, and A, the type of the totals.
void define_totals(Kernel& kernel, Reduction kind, DType dtype) {
  const Totals totals(kind, dtype);
  kernel.define("COMBINE", totals.combine).define("IDENTITY", totals.identity).type("A", totals.dtype);
}

void add_pieces(Expression expression, const Lines& lines, std::int64_t pieces, double share, Lowering& gpu) {
  if (lines.suits_packs(expression.pack_width())) expression.width = expression.pack_width();
  Kernel kernel = lines.kernel("reduce");
  write_expression(kernel, expression);
  kernel.pass("pieces", pieces)
      .pass("piece", divide_up(lines.length(), pieces * expression.width) * expression.width);
  add_expression(expression, std::move(kernel), lines.groups() * pieces, share, gpu);
}

Lines lines_of(const Expression& expression, const Lowering& gpu) {
  return {gpu, expression.operands[expression.largest_operand()], *expression.op->axis()};
}

void lower_reduce(const ops::Reduce& op, const Placed& x, const Placed& y, Lowering& gpu) {
  if (op.kind() != Reduction::argmin && op.kind() != Reduction::argmax) {
    const auto alone = ops::Elementwise::reductions(std::array{op.kind()}, op.axis());
    return add_reduction({&alone, op.name(), {x}, {y}}, gpu);
  }
  const Lines lines(gpu, x, op.axis());
  Kernel kernel = lines.kernel("find_best", y);
  define_totals(kernel, op.kind(), x.dtype);
  gpu.add(op.name(), kernel.launch(lines.groups()));
}

void lower_norm(const ir::Instr& instr, const ops::Norm& op, Lowering& gpu) {
  const ops::Norm::Form& form = op.form();
  const auto vector = [&](bool is_present, std::size_t slot) {
    return is_present ? Pointer(gpu.row_major(instr.operand(slot)).origin()) : Pointer();
  };
  const Lines lines(gpu, gpu.place(instr.operand(0)), form.axis);
  Kernel kernel = lines.kernel("norm", gpu.place(instr.result()));
  kernel.define("CENTERS", form.centers ? 1 : 0).pass_real("epsilon", form.epsilon, instr.result().dtype());
  kernel.define("SCALES", form.scale ? 1 : 0).pass("scale", vector(form.scale, ops::Norm::Form::kScaleSlot));
  kernel.define("SHIFTS", form.bias ? 1 : 0).pass("bias", vector(form.bias, form.bias_slot()));
  gpu.add(op.name(), kernel.launch(lines.groups()));
}

}  // namespace

void add_reduction(const Expression& expression, Lowering& gpu) {
  const Lines lines = lines_of(expression, gpu);
  // A few long lines are cut up to fill the device, if that leaves each work-item enough terms to be worth a
  // second launch.
  constexpr std::int64_t kLeastTerms = 16;
  const std::int64_t pieces = std::max<std::int64_t>(
      1, std::min(gpu.groups_to_fill() / lines.groups(), lines.length() / (lines.team() * kLeastTerms)));
  const Expression first = with_partial_totals(expression, pieces, gpu);
  add_pieces(first, lines, pieces, 1, gpu);
  if (pieces > 1) add_totals(first, expression, gpu);
}

void add_totals(const Expression& partial, const Expression& whole, Lowering& gpu) {
  std::vector<Reduction> kinds;
  Expression totals{};
  for (std::size_t i = 0; const auto& [value, kind] : whole.op->results()) {
    if (kind) {
      kinds.push_back(*kind);
      totals.operands.push_back(partial.results[i]);
      totals.results.push_back(whole.results[i]);
    }
    ++i;
  }
  if (kinds.empty()) return;
  const auto op = ops::Elementwise::reductions(kinds, *whole.op->axis());
  totals.op = &op;
  totals.name = ops::Reduce(kinds[0], 0).name();
  add_pieces(totals, lines_of(totals, gpu), 1, 0, gpu);
}

bool lower_lines(const ir::Instr& instr, Lowering& gpu) {
  const auto x = [&] { return gpu.place(instr.operand(0)); };
  const auto y = [&] { return gpu.place(instr.result()); };
  if (const auto* reduce = ops::op_of<ops::Reduce>(instr)) {
    lower_reduce(*reduce, x(), y(), gpu);
  } else if (const auto* norm = ops::op_of<ops::Norm>(instr)) {
    lower_norm(instr, *norm, gpu);
  } else if (const auto* softmax = ops::op_of<ops::Softmax>(instr)) {
    const Lines lines(gpu, x(), softmax->axis());
    gpu.add("softmax", lines.kernel("softmax", y()).launch(lines.groups()));
  } else if (const auto* scan = ops::op_of<ops::Scan>(instr)) {
    const Lines lines(gpu, x(), scan->axis());
    Kernel kernel = lines.kernel("scan", y());
    define_totals(kernel, scan->kind(), instr.result().dtype());
    gpu.add(scan->name(), kernel.launch(lines.groups()));
  } else {
    return false;
  }
  return true;
}

}  // namespace plait::gpu
