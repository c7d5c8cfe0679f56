#include "ops.hpp"

namespace poplar::detail {
namespace {

const Call kResult("result", [](const Handle<Step>& step) { return step->result; });
const Call kAddOps("add_ops",
                   [](const Handle<SetState>& set, const program::Program& ops) { set->ops.add(ops); });

/// The shape that both broadcast to, if there is one.
std::optional<Extents> common_shape(Extents a, Extents b) {
  if (a.size() < b.size()) std::swap(a, b);
  b.insert(b.begin(), a.size() - b.size(), 1);
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (a[i] == 1) a[i] = b[i];
    if (b[i] != 1 && b[i] != a[i]) return std::nullopt;
  }
  return a;
}

Tensor with_rank(const Tensor& x, std::size_t rank) {
  return x.rank() < rank ? x.expand(Extents(rank - x.rank(), 0)) : x;
}

}  // namespace

Tensor add_op(Sequence& prog, const Handle<Step>& step) {
  add_step(prog, step);
  return to_tensor(kResult(step));
}

Tensor mapped(Graph& graph, const Tensor& result, const Type& type) {
  Tensor tensor = Access::tensor(Access::handle(result), type);
  poputil::mapTensorLinearly(graph, tensor);
  return tensor;
}

Tensor result_as(Graph& graph, Sequence& prog, const Tensor& value, const Type& type) {
  return mapped(graph, op::cast(prog, value, Access::dtype(type)), type);
}

Tensor new_mapped(Graph& graph, const Type& type, const Extents& shape, const DebugContext& debugContext) {
  return graph.addVariable(type, shape, VariableMappingMethod::LINEAR, debugContext);
}

void assign(Sequence& prog, Tensor value, const Tensor& into) {
  if (value.numElements() != into.numElements()) poputil::broadcastToMatch(value, into.shape());
  try {
    prog.add(program::Copy(value, into));
  } catch (const control_program_error& error) {
    throw poplibs_error(error.what());
  }
}

void store(Sequence& prog, const Tensor& value, const Tensor& into) {
  assign(prog, op::cast(prog, value, view(into).dtype()), into);
}

void add_ops(const ComputeSet& set, const Sequence& ops) { kAddOps(Access::handle(set), ops); }

Tensor scalar(Graph& graph, const Type& type, long double number) {
  const bool is_huge = !type.isFloatingPoint() && number >= 0x1p63L && number < 0x1p64L;
  Tensor constant =
      is_huge ? graph.addConstant(type, {}, static_cast<std::uint64_t>(number))
              : std::visit([&](auto value) { return graph.addConstant(type, {}, value); }, to_number(number));
  graph.setTileMapping(constant, 0);
  return constant;
}

Tensor counting(Graph& graph, std::size_t count) {
  std::vector<std::int64_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return mapped(graph, graph.addConstant(LONGLONG, {count}, numbers), LONGLONG);
}

Tensor widen(Sequence& prog, const Tensor& x) {
  return x.elementType() == HALF ? op::cast(prog, x, plait::DType::float32) : x;
}

Tensor scaled(Sequence& prog, const Tensor& x, const TensorOrNumber& scale) {
  const Tensor wide = widen(prog, x);
  if (!scale.is_tensor) return op::mul(prog, wide, scale);
  if (scale.tensor.numElements() != 1)
    fail<poplibs_error>("a scale has one element, not ", scale.tensor.numElements());
  return op::mul(prog, wide, widen(prog, scale.tensor.reshape({})));
}

Tensor sum(Sequence& prog, const Tensor& x, const plait::Axes& axes, bool keep_dims) {
  return op::reduce(prog, plait::Reduction::sum, x, axes, keep_dims);
}

Tensor is_label(Graph& graph, Sequence& prog, const Tensor& labels, const Tensor& matrix) {
  if (matrix.rank() != 2 || labels.numElements() != matrix.dim(0) || labels.elementType().isFloatingPoint()) {
    fail<poplibs_error>("a matrix needs an integer label for each row, but ", matrix.shapeToString(), " has ",
                        labels.numElements(), " of ", labels.elementType());
  }
  const Tensor column = op::cast(prog, labels.reshape({matrix.dim(0), 1}), plait::DType::int64);
  return op::equal(prog, column, counting(graph, matrix.dim(1)));
}

Tensor by_channel(const Tensor& vector, const Tensor& activations) {
  check_shape(vector, {activations.dim(1)}, "a value for each channel");
  return vector.expand(Extents(activations.rank() - 2, 1));
}

plait::Axes all_but_channels(const Tensor& activations) {
  plait::Axes axes(activations.rank());
  std::iota(axes.begin(), axes.end(), 0);
  std::erase(axes, to_axis(activations, 1));
  return axes;
}

Tensor frame(Sequence& prog, const Tensor& x, unsigned dimension, std::int64_t lower, std::int64_t upper) {
  plait::Shape before(x.rank());
  plait::Shape after(x.rank());
  before[dimension] = std::max<std::int64_t>(lower, 0);
  after[dimension] = std::max<std::int64_t>(upper, 0);
  const Tensor padded =
      lower > 0 || upper > 0 ? op::pad(prog, x, before, after, plait::PadMode::constant, 0) : x;
  return padded.slice(before[dimension] - lower, padded.dim(dimension) - (after[dimension] - upper),
                      dimension);
}

Tensor dilate(Sequence& prog, const Tensor& x, unsigned dimension, std::int64_t step) {
  if (step == 1 || x.dim(dimension) == 0) return x;
  const Tensor spread = frame(prog, x.expand({dimension + 1}), dimension + 1, 0, step - 1);
  return frame(prog, spread.flatten(dimension, dimension + 2), dimension, 0, 1 - step);
}

void check_shape(const Tensor& x, const Extents& shape, const char* name) {
  if (x.shape() != shape)
    fail<poplibs_error>(name, " must have the shape ", to_text(shape), ", not ", x.shapeToString());
}

Extents joined(Extents first, const Extents& rest) {
  first.insert(first.end(), rest.begin(), rest.end());
  return first;
}

bool is_set(const OptionFlags& options, const std::string& name, bool otherwise) {
  const std::optional<std::string> value = find_option(options, name);
  if (value && value != "true" && value != "false")
    fail<invalid_option>("the option ", name, " is true or false, not ", std::quoted(*value));
  return value ? value == "true" : otherwise;
}

}  // namespace poplar::detail

namespace poputil {

using poplar::Tensor;

void expandToMatchRanks(Tensor& a, Tensor& b) {
  a = poplar::detail::with_rank(a, b.rank());
  b = poplar::detail::with_rank(b, a.rank());
}

void broadcastToMatch(Tensor& a, const std::vector<std::size_t>& shape) {
  if (poplar::detail::common_shape(a.shape(), shape) != shape)
    poplar::detail::fail<poplibs_error>("cannot broadcast ", a.shapeToString(), " to ",
                                        poplar::detail::to_text(shape));
  a = poplar::detail::with_rank(a, shape.size());
  for (unsigned i = 0; i < shape.size(); ++i) {
    if (a.dim(i) != shape[i]) a = a.broadcast(shape[i], i);
  }
}

void broadcastToMatch(Tensor& a, Tensor& b) {
  const auto shape = poplar::detail::common_shape(a.shape(), b.shape()).value_or(b.shape());
  broadcastToMatch(a, shape);
  broadcastToMatch(b, shape);
}

void broadcastToMatch(Tensor& a, Tensor& b, Tensor& c) {
  broadcastToMatch(a, b);
  broadcastToMatch(b, c);
  broadcastToMatch(a, c);
}

bool canBroadcastToMatch(const Tensor& a, const Tensor& b) {
  return poplar::detail::common_shape(a.shape(), b.shape()).has_value();
}

}  // namespace poputil
