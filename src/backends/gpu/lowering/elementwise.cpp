#include "backends/gpu/lowering/elementwise.hpp"

#include "backends/gpu/codegen/expression.hpp"
#include "base/fail.hpp"

namespace plait::gpu {
namespace {

/// Passes an expression's tensors to a kernel, and gives the text of their elements.
class TensorNames {
 public:
  TensorNames(Kernel& kernel, std::optional<int> axis) : kernel_(&kernel), axis_(axis) {}

  /// Returns its element at `position` of `line`.
  std::string add(const Placed& tensor, std::string_view qualifier, std::string_view position) {
    const std::string name = fmt::format("t{}", starts_.size());
    kernel_->declare(fmt::format("GLOBAL {} {}* {}", qualifier, storage_type(tensor.dtype), name))
        .pass(name, tensor);
    starts_.emplace_back(name, axis_ ? tensor.layout.slice(*axis_, 0, 1) : tensor.layout);
    const std::int64_t step = axis_ ? tensor.layout.strides[*axis_] : 0;
    if (step == 0 || step == 1)
      return fmt::format("{0}[{0}_at(line) + {1}]", name, step == 1 ? position : "0");
    kernel_->declare(fmt::format("idx {}_step", name)).pass(name + "_step", step);
    return fmt::format("{0}[{0}_at(line) + {1} * {0}_step]", name, position);
  }

  /// Lines are numbered in the order in which those of tensor `leader` lie in memory.
  void finish(std::size_t leader) {
    std::swap(starts_[0], starts_[leader]);
    kernel_->walk(starts_);
  }

 private:
  Kernel* kernel_;
  std::optional<int> axis_;
  std::vector<std::pair<std::string, Layout>> starts_;
};

}  // namespace

std::size_t Expression::largest_operand() const {
  const auto size = [](const Placed& operand) { return ops::distinct_size(operand.layout); };
  return std::ranges::max_element(operands, {}, size) - operands.begin();
}

Expression expression_of(const ir::Instr& instr, const ops::Elementwise& op, Lowering& gpu) {
  Expression expression{&op, op.name(), {}, {}};
  for (const ir::Object* operand : instr.operands().subspan(op.operand_of(op.first_loaded())))
    expression.operands.push_back(gpu.place(*operand));
  for (const ir::Object* result : instr.results()) expression.results.push_back(gpu.place(*result));
  return expression;
}

Totals::Totals(ops::Reduce::Kind kind, DType terms)
    : dtype(terms == DType::float16 ? DType::float32 : terms) {
  using enum ops::Reduce::Kind;
  if (kind == sum || kind == product) {
    if (!is_float(terms)) dtype = DType::uint64;  // which wraps on overflow
    combine = kind == sum ? "ADD" : "MULTIPLY";
    identity = kind == sum ? "0" : "1";
  } else {
    const bool takes_least = kind == min || kind == argmin;
    combine = takes_least ? "MINIMUM" : "MAXIMUM";
    identity = takes_least ? highest(terms) : lowest(terms);
  }
}

void write_expression(Kernel& kernel, const Expression& expression, std::optional<DType> product) {
  const ops::Elementwise& op = *expression.op;
  TensorNames names(kernel, product ? 0 : op.axis());
  // A result may overwrite an operand, so all are loaded before any is stored.
  std::vector<DType> dtypes(product ? 1 : 0, product.value_or(DType::float32));
  std::string element;
  for (const Placed& operand : expression.operands) {
    element += fmt::format("const {} v{} = {};\n", value_type(operand.dtype), dtypes.size(),
                           loaded(names.add(operand, "const", "(i)"), operand.dtype));
    dtypes.push_back(operand.dtype);
  }
  element += statements_of(op, dtypes);

  std::string begin;
  std::string end;
  for (std::size_t i = 0; const auto& [value, kind] : op.results()) {
    const Placed& result = expression.results[i++];
    const std::string place = names.add(result, "", kind ? "(part)" : "(i)");
    if (!kind) {
      element += fmt::format("{} = {};\n", place, stored(fmt::format("v{}", value), result.dtype));
      continue;
    }
    const Totals totals(*kind, result.dtype);
    const std::string total = fmt::format("total{}", i);
    begin += fmt::format("SHARED {0} {1}_shared[GROUP_SIZE];\n{0} {1} = {2};\n", storage_type(totals.dtype),
                         total, totals.identity);
    element +=
        fmt::format("{0} = {1}({0}, ({2})v{3});\n", total, totals.combine, storage_type(totals.dtype), value);
    end += fmt::format(
        "COMBINE_TEAM({0}, {1}, {0}_shared, member, team, spacing)\nif ((member) == 0 && (counts)) {2} = {3};\n",
        total, totals.combine, place, stored(total, result.dtype));
  }
  names.finish(op.axis() && !product ? expression.largest_operand() : expression.operands.size());
  kernel.define("ELEMENT(line, i)", element).define("BEGIN_TOTALS", begin);
  kernel.define("END_TOTALS(line, part, member, team, spacing, counts)", end);
}

Expression with_partial_totals(Expression expression, std::int64_t pieces, Lowering& gpu) {
  for (std::size_t i = 0; const auto& [value, kind] : expression.op->results()) {
    Placed& result = expression.results[i++];
    if (!kind || pieces == 1) continue;
    Shape shape = result.layout.shape;
    shape[*expression.op->axis()] = pieces;
    result = gpu.scratch(Totals(*kind, result.dtype).dtype, Layout::row_major(shape));
  }
  return expression;
}

bool lower_elementwise(const ir::Instr& instr, Lowering& gpu) {
  const auto* op = ops::op_of<ops::Elementwise>(instr);
  if (op == nullptr || op->product() != nullptr) return false;
  const Expression expression = expression_of(instr, *op, gpu);
  if (op->axis()) {
    add_reduction(expression, gpu);
    return true;
  }
  Kernel kernel("elementwise.cl", "elementwise");
  write_expression(kernel, expression);
  const std::int64_t count = instr.result().layout().size();
  gpu.add(op->name(), kernel.pass("count", count).launch_over(count));
  return true;
}

}  // namespace plait::gpu
