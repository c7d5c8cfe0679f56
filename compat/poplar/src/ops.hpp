// What popops and poplin share.
#pragma once

#include "bridge.hpp"
#include "poplar/detail/operand.hpp"
#include "poputil/TileMapping.hpp"

namespace poplar::detail {

/// Lets `append` add ops to `prog`, and returns what it does.
template <class Append>
decltype(auto) append_ops(program::Sequence& prog, const Append& append) {
  return refusing_as<poputil::poplibs_error>([&] { return append(Access::statements(prog).program); });
}

/// Poplar's ops map their results, and programs go on to read and clone those mappings.
inline Tensor mapped_result(Graph& graph, const plait::Tensor& result, const Type& type) {
  Tensor tensor = Access::tensor(result, type);
  poputil::mapTensorLinearly(graph, tensor);
  return tensor;
}

inline plait::Operand to_operand(const TensorOrNumber& operand) {
  if (operand.tensor != nullptr) return view(*operand.tensor);
  // Zero goes as a double, to keep its sign; so does anything that no int64 holds.
  const long double number = operand.number;
  if (number != 0 && number == std::trunc(number) && std::abs(number) < 0x1p63L) {
    return static_cast<std::int64_t>(number);
  }
  return static_cast<double>(number);
}

/// HALF as FLOAT, and any other type as it is.
inline plait::Tensor widen(plait::Program& program, const plait::Tensor& x) {
  return x.dtype() == plait::DType::float16 ? cast(program, x, plait::DType::float32) : x;
}

/// `x` times a number or a tensor of one element, with HALF widened.
inline plait::Tensor scaled(plait::Program& program, const plait::Tensor& x, const TensorOrNumber& scale) {
  const plait::Tensor wide = widen(program, x);
  if (scale.tensor == nullptr) return mul(program, wide, to_operand(scale));
  return mul(program, wide, widen(program, view(*scale.tensor).reshape({})));
}

}  // namespace poplar::detail
