// popops' casts, scaled sums, encodings and reductions.
#include "libraries.hpp"
#include "popops/AllTrue.hpp"
#include "popops/Cast.hpp"
#include "popops/Encoding.hpp"
#include "popops/Reduce.hpp"
#include "popops/ScaledAdd.hpp"

namespace popops {
namespace {

Tensor log_sum_exp(Sequence& prog, const Tensor& x, const plait::Axes& axes) {
  const Tensor largest = op::reduce(prog, plait::Reduction::max, x, axes, true);
  const Tensor shift = op::where(prog, op::less(prog, op::abs(prog, largest), INFINITY), largest, 0);
  const Tensor total = sum(prog, op::exp(prog, op::sub(prog, x, shift)), axes);
  return op::add(prog, op::log(prog, total), shift.reshape(total.shape()));
}

Tensor reduce_by(Sequence& prog, Operation operation, const Tensor& x, const plait::Axes& axes) {
  using plait::Reduction;
  const auto as_bytes = [&] {
    return op::cast(prog, op::cast(prog, x, plait::DType::boolean), plait::DType::uint8);
  };
  switch (operation) {
    case Operation::ADD: return sum(prog, x, axes);
    case Operation::MUL: return op::reduce(prog, Reduction::product, x, axes, false);
    case Operation::MIN: return op::reduce(prog, Reduction::min, x, axes, false);
    case Operation::MAX: return op::reduce(prog, Reduction::max, x, axes, false);
    case Operation::LOGICAL_AND: return op::reduce(prog, Reduction::min, as_bytes(), axes, false);
    case Operation::LOGICAL_OR: return op::reduce(prog, Reduction::max, as_bytes(), axes, false);
    case Operation::SQUARE_ADD: return sum(prog, op::mul(prog, x, x), axes);
    case Operation::LOG_ADD: return log_sum_exp(prog, x, axes);
  }
  fail<poplibs_error>("there is no reduction ", static_cast<int>(operation));
}

/// The scaled reduction, in a type wide enough for both `in` and `output`.
Tensor reduce_wide(Sequence& prog, const Tensor& in, const Type& output, const Extents& dimensions,
                   const ReduceParams& params) {
  const bool sums = params.op == Operation::ADD || params.op == Operation::SQUARE_ADD;
  if (!sums && (params.update || params.scale.valid()))
    fail<poplibs_error>("only ADD and SQUARE_ADD can be scaled or updated");
  plait::Axes axes;
  for (const std::size_t dimension : dimensions) axes.push_back(to_axis(in, dimension));

  plait::DType wide = std::ranges::max(view(in).dtype(), Access::dtype(output), {}, plait::size_of);
  if (in.elementType().isFloatingPoint() || output.isFloatingPoint()) wide = plait::DType::float32;
  const Tensor result = reduce_by(prog, params.op, op::cast(prog, in, wide), axes);
  return params.scale.valid() ? scaled(prog, result, params.scale) : result;
}

const ComputeSet& first_of(Graph& graph, std::vector<ComputeSet>& sets, const DebugContext& debugContext) {
  if (sets.empty()) sets.push_back(graph.addComputeSet(debugContext));
  return sets.front();
}

}  // namespace

Tensor cast(Graph& graph, const Tensor& from, const Type& type, Sequence& prog, const DebugContext&) {
  return result_as(graph, prog, from, type);
}

void castWithOutput(Graph&, const Tensor& from, const Tensor& into, Sequence& prog, const DebugContext&) {
  store(prog, from, into);
}

program::Program cast(Graph&, const Tensor& from, const Tensor& into, const DebugContext&) {
  Sequence prog;
  store(prog, from, into);
  return prog;
}

Tensor cast(Graph& graph, const Tensor& from, const Type& type, const ComputeSet& set, const DebugContext&) {
  Sequence prog;
  Tensor result = result_as(graph, prog, from, type);
  add_ops(set, prog);
  return result;
}

void cast(Graph& graph, const Tensor& from, const Tensor& into, const ComputeSet& set) {
  add_ops(set, {cast(graph, from, into)});
}

void scaledAddTo(Graph&, const Tensor& a, const Tensor& b, const TensorOrNumber& scaleB, Sequence& prog,
                 const DebugContext&, const OptionFlags&) {
  const Tensor term = scaled(prog, b, scaleB);
  store(prog, op::add(prog, widen(prog, a), term), a);
}

void scaledAddTo(Graph&, const Tensor& a, const TensorOrNumber& scaleA, const Tensor& b,
                 const TensorOrNumber& scaleB, Sequence& prog, const DebugContext&, const OptionFlags&) {
  const Tensor term = scaled(prog, b, scaleB);
  store(prog, op::add(prog, scaled(prog, a, scaleA), term), a);
}

void scaledSubtractFrom(Graph&, const Tensor& a, const Tensor& b, const TensorOrNumber& scaleB,
                        Sequence& prog, const DebugContext&, const OptionFlags&) {
  const Tensor term = scaled(prog, b, scaleB);
  store(prog, op::sub(prog, widen(prog, a), term), a);
}

void encodeOneHot(Graph& graph, const Tensor& indices, const Tensor& encoded, Sequence& prog,
                  const DebugContext&) {
  store(prog, is_label(graph, prog, indices, encoded), encoded);
}

void encodeOneHot(Graph& graph, const Tensor& indices, const Tensor& encoded, Sequence& prog,
                  const Tensor& on, const Tensor& off, const DebugContext&) {
  store(prog, op::where(prog, is_label(graph, prog, indices, encoded), on.reshape({}), off.reshape({})),
        encoded);
}

void iota(Graph& graph, const Tensor& tensor, std::int64_t start, Sequence& prog, const DebugContext&) {
  store(prog, op::add(prog, counting(graph, tensor.numElements()), start), tensor);
}

Tensor reduce(Graph& graph, const Tensor& in, const Extents& dimensions, const ReduceParams& params,
              Sequence& prog, const DebugContext&, const OptionFlags&) {
  return reduce(graph, in, in.elementType(), dimensions, params, prog);
}

Tensor reduce(Graph& graph, const Tensor& in, const Type& outputType, const Extents& dimensions,
              const ReduceParams& params, Sequence& prog, const DebugContext&, const OptionFlags&) {
  if (params.update) fail<poplibs_error>("there is no output to update: use reduceWithOutput");
  return result_as(graph, prog, reduce_wide(prog, in, outputType, dimensions, params), outputType);
}

void reduceWithOutput(Graph&, const Tensor& in, const Tensor& out, const Extents& dimensions,
                      const ReduceParams& params, Sequence& prog, const DebugContext&, const OptionFlags&) {
  Tensor result = reduce_wide(prog, in, out.elementType(), dimensions, params);
  if (result.numElements() != out.numElements())
    fail<poplibs_error>("the reduction has the shape ", result.shapeToString(), ", and its output ",
                        out.shapeToString());
  if (params.update)
    result = op::add(prog, op::cast(prog, out, view(result).dtype()), result.reshape(out.shape()));
  store(prog, result, out);
}

Tensor reduce(Graph& graph, const Tensor& in, const Extents& dimensions, const ReduceParams& params,
              std::vector<ComputeSet>& sets, const DebugContext& debugContext, const OptionFlags&) {
  return reduce(graph, in, in.elementType(), dimensions, params, sets, debugContext);
}

Tensor reduce(Graph& graph, const Tensor& in, const Type& outputType, const Extents& dimensions,
              const ReduceParams& params, std::vector<ComputeSet>& sets, const DebugContext& debugContext,
              const OptionFlags&) {
  Sequence prog;
  Tensor result = reduce(graph, in, outputType, dimensions, params, prog);
  add_ops(first_of(graph, sets, debugContext), prog);
  return result;
}

void reduceWithOutput(Graph& graph, const Tensor& in, const Tensor& out, const Extents& dimensions,
                      const ReduceParams& params, std::vector<ComputeSet>& sets,
                      const DebugContext& debugContext, const OptionFlags&) {
  Sequence prog;
  reduceWithOutput(graph, in, out, dimensions, params, prog);
  add_ops(first_of(graph, sets, debugContext), prog);
}

Tensor allTrue(Graph& graph, const Tensor& in, Sequence& prog, const DebugContext&) {
  if (in.elementType() != BOOL) fail<poplibs_error>("allTrue takes bool, not ", in.elementType());
  return reduce(graph, in.flatten(), {0}, Operation::LOGICAL_AND, prog);
}

}  // namespace popops
