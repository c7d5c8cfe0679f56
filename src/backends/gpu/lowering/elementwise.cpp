#include "backends/gpu/codegen/expression.hpp"
#include "backends/gpu/lowering/lowering.hpp"
#include "base/fail.hpp"

namespace plait::gpu {

bool lower_elementwise(const ir::Instr& instr, Lowering& gpu) {
  const auto* op = ops::op_of<ops::Elementwise>(instr);
  if (op == nullptr) return false;
  const Placed result = gpu.place(instr.result());
  Kernel kernel("elementwise.cl", "elementwise");
  kernel.declare(fmt::format("GLOBAL {}* y", storage_type(result.dtype))).pass("y", result);

  std::vector<std::pair<std::string, Layout>> layouts = {{"y", result.layout}};
  std::vector<DType> dtypes;
  std::string statements;
  for (const ir::Object* operand : instr.operands()) {
    const std::string name = fmt::format("x{}", dtypes.size());
    const DType dtype = operand->dtype();
    kernel.declare(fmt::format("GLOBAL const {}* {}", storage_type(dtype), name))
        .pass(name, gpu.place(*operand));
    statements += fmt::format("const {} v{} = {};\n", value_type(dtype), dtypes.size(),
                              loaded(fmt::format("{0}[{0}_at(i)]", name), dtype));
    layouts.emplace_back(name, operand->layout());
    dtypes.push_back(dtype);
  }
  statements += statements_of(*op, dtypes);
  statements +=
      fmt::format("y[y_at(i)] = {};", stored(fmt::format("v{}", op->value_count() - 1), result.dtype));

  const std::int64_t count = result.layout.size();
  gpu.add(op->name(),
          kernel.walk(layouts).define("STATEMENTS", statements).pass("count", count).launch_over(count));
  return true;
}

}  // namespace plait::gpu
