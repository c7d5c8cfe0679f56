// Between its passes over vectors, a solver works out a dozen scalars. Each would take far less time than its
// launch, so a run of them is one kernel.
#include <algorithm>
#include <map>

#include "backends/gpu/codegen/expression.hpp"
#include "backends/gpu/lowering/lowering.hpp"
#include "base/fail.hpp"

namespace plait::gpu {
namespace {

/// A kernel has at most 128 parameters, and each scalar takes two.
constexpr std::size_t kMostScalars = 60;

/// A fault must name its own instruction, so an instruction that may fault is not merged.
bool is_plain_scalar(const ir::Instr& instr) {
  const auto* op = ops::op_of<ops::Elementwise>(instr);
  if (op == nullptr && instr.as<ir::Copy>() == nullptr) return false;
  const auto may_fault = [](const ops::Elementwise::Node& node) {
    using enum ops::Function;
    return is_integer(node.dtype) && (node.function == div || node.function == rem || node.function == pow ||
                                      node.function == position);
  };
  const DType dtype = instr.result().dtype();
  return instr.result().layout().size() == 1 && (op != nullptr ? std::ranges::none_of(op->nodes(), may_fault)
                                                               : is_wide_float(dtype) || is_integer(dtype));
}

/// Loads all that comes from outside, computes in registers, and then stores each result in turn. Scalars of
/// any types may share a place in the arena, so only `volatile` keeps the loads and stores in order.
class ScalarWriter {
 public:
  explicit ScalarWriter(Lowering& gpu) : gpu_(&gpu) {}

  bool has_room_for(const ir::Instr& instr) const { return count_ + instr.operands().size() < kMostScalars; }

  void add(const ir::Instr& instr) {
    std::vector<DType> dtypes;
    std::string statements;
    for (const ir::Object* operand : instr.operands()) {
      statements += fmt::format("const {} v{} = {};\n", value_type(operand->dtype()), dtypes.size(),
                                value_of(*operand));
      dtypes.push_back(operand->dtype());
    }
    const auto* op = ops::op_of<ops::Elementwise>(instr);
    if (op != nullptr) statements += statements_of(*op, dtypes);

    const ir::Object& result = instr.result();
    const std::string name = values_[key_of(result)] = declare(result);
    work_ += fmt::format("{0} {1};\n{{\n{2}{1} = v{3};\n}}\n", value_type(result.dtype()), name, statements,
                         op != nullptr ? op->value_count() - 1 : 0);
    stores_ += fmt::format("*{}_place = {};\n", name, stored(name, result.dtype()));
  }

  Launch launch() {
    return kernel_.define("STATEMENTS", loads_ + work_ + stores_).fix("count", 1).launch(1, 1);
  }

 private:
  using Key = std::pair<const ir::Bag*, std::int64_t>;
  static Key key_of(const ir::Object& scalar) { return {&scalar.bag(), scalar.layout().offset}; }

  std::string declare(const ir::Object& scalar) {
    std::string name = fmt::format("s{}", count_++);
    kernel_.declare(fmt::format("GLOBAL volatile {}* {}_place", storage_type(scalar.dtype()), name))
        .pass(name + "_place", gpu_->place(scalar));
    return name;
  }

  std::string value_of(const ir::Object& scalar) {
    std::string& name = values_[key_of(scalar)];
    if (!name.empty()) return name;
    name = declare(scalar);
    loads_ += fmt::format("const {} {} = {};\n", value_type(scalar.dtype()), name,
                          loaded(fmt::format("*{}_place", name), scalar.dtype()));
    return name;
  }

  Lowering* gpu_;
  Kernel kernel_{"elementwise.cl", "elementwise"};
  std::size_t count_ = 0;
  std::map<Key, std::string> values_;
  std::string loads_;
  std::string work_;
  std::string stores_;
};

}  // namespace

int lower_scalars(const ir::Instr& first, Lowering& gpu) {
  const auto is_member = [](const ir::Instr* instr) { return instr != nullptr && is_plain_scalar(*instr); };
  if (!gpu.device().has_float64 || !is_member(&first) || !is_member(first.next())) return 0;
  ScalarWriter writer(gpu);
  int count = 0;
  for (const ir::Instr* instr = &first; is_member(instr) && writer.has_room_for(*instr);
       instr = instr->next(), ++count)
    writer.add(*instr);
  gpu.add("scalars", writer.launch());
  return count;
}

}  // namespace plait::gpu
