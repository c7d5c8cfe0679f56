// Solvers and loops work out many single numbers, for which tiles and vectors would only be in the way.
#include <cstring>
#include <functional>

#include "backends/cpu/lowerings.hpp"

namespace plait::cpu {
namespace {

using ops::Elementwise;

class ScalarExpression {
 public:
  ScalarExpression(const ir::Instr& instr, const Elementwise& op, PlanBuilder& builder) {
    std::vector<DType> dtypes;
    for (const ir::Object* operand : instr.operands()) {
      operands_.push_back(
          {builder.place(*operand).origin(), size_of(operand->dtype()), static_cast<int>(dtypes.size())});
      dtypes.push_back(operand->dtype());
    }
    for (const Elementwise::Node& node : op.nodes()) {
      const std::span<const int> used = node.used_arguments();
      nodes_.push_back({{used.front(), used[used.size() / 2], used.back()},
                        arithmetic_of(node),
                        ops::element_loop(node.function, dtypes[used.back()], node.dtype)});
      dtypes.push_back(node.dtype);
    }
    for (std::size_t i = 0; const Elementwise::Result& result : op.results())
      results_.push_back(
          {builder.place(instr.result(i++)).origin(), size_of(dtypes[result.value]), result.value});
  }

  void operator()(const Frame& frame, std::int64_t /*task*/) const {
    std::array<double, Elementwise::kMaxValues> values;  // room for any type
    for (const Scalar& operand : operands_)
      move(frame.at(operand.address), &values[operand.value], operand.bytes);
    for (double* into = &values[operands_.size()]; const Node& node : nodes_) {
      const auto [a, b, c] = node.arguments;
      const void* const x = &values[a];
      const void* const y = &values[b];
      switch (node.arithmetic) {
        case Arithmetic::add_floats: apply<float>(std::plus(), x, y, into); break;
        case Arithmetic::subtract_floats: apply<float>(std::minus(), x, y, into); break;
        case Arithmetic::multiply_floats: apply<float>(std::multiplies(), x, y, into); break;
        case Arithmetic::add_doubles: apply<double>(std::plus(), x, y, into); break;
        case Arithmetic::subtract_doubles: apply<double>(std::minus(), x, y, into); break;
        case Arithmetic::multiply_doubles: apply<double>(std::multiplies(), x, y, into); break;
        case Arithmetic::other: node.loop(into, std::array<const void*, 3>{x, y, &values[c]}.data(), 1);
      }
      ++into;
    }
    for (const Scalar& result : results_) move(&values[result.value], frame.at(result.address), result.bytes);
  }

 private:
  struct Scalar {
    Address address;
    std::size_t bytes;
    int value;
  };

  /// These take far less time than the call of a loop.
  enum class Arithmetic : std::uint8_t {
    add_floats,
    subtract_floats,
    multiply_floats,
    add_doubles,
    subtract_doubles,
    multiply_doubles,
    other,
  };

  struct Node {
    std::array<int, 3> arguments;
    Arithmetic arithmetic;
    ops::ElementLoop loop;
  };

  static Arithmetic arithmetic_of(const Elementwise::Node& node) {
    using enum Arithmetic;
    if (!is_wide_float(node.dtype)) return other;
    const bool is_double = node.dtype == DType::float64;
    switch (node.function) {
      case ops::Function::add: return is_double ? add_doubles : add_floats;
      case ops::Function::sub: return is_double ? subtract_doubles : subtract_floats;
      case ops::Function::mul: return is_double ? multiply_doubles : multiply_floats;
      default: return other;
    }
  }

  template <class T, class Function>
  static void apply(Function function, const void* x, const void* y, void* into) {
    const auto read = [](const void* from) { return load<T>(static_cast<const std::byte*>(from), 0); };
    store(static_cast<std::byte*>(into), 0, function(read(x), read(y)));
  }

  /// With a constant size, memcpy is one instruction.
  static void move(const void* from, void* into, std::size_t bytes) {
    switch (bytes) {
      case 8: std::memcpy(into, from, 8); break;
      case 4: std::memcpy(into, from, 4); break;
      case 2: std::memcpy(into, from, 2); break;
      default: std::memcpy(into, from, 1);
    }
  }

  std::vector<Scalar> operands_;
  std::vector<Node> nodes_;
  std::vector<Scalar> results_;
};

}  // namespace

void lower_scalars(const ir::Instr& instr, const Elementwise& op, PlanBuilder& builder) {
  builder.add({.kernel = op.name(), .run = ScalarExpression(instr, op, builder)});
}

}  // namespace plait::cpu
