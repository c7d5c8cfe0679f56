// popops' padding, and its slices at offsets that are known only at run time.
#include "libraries.hpp"
#include "popops/DynamicSlice.hpp"
#include "popops/Pad.hpp"

namespace popops {
namespace {

/// `margin(x, count, is_lower)` gives the elements to put at one end.
template <class Margin>
Tensor pad_with(const Tensor& x, std::ptrdiff_t lower, std::ptrdiff_t upper, unsigned dimension,
                const Margin& margin) {
  const std::ptrdiff_t size = to_signed(x.dim(dimension));
  const std::ptrdiff_t begin = std::max<std::ptrdiff_t>(-lower, 0);
  const std::ptrdiff_t end = size + std::min<std::ptrdiff_t>(upper, 0);
  if (begin > end) fail<poplibs_error>("cannot pad ", size, " elements by ", lower, " and ", upper);
  std::vector<Tensor> parts = {x.slice(begin, end, dimension)};
  if (lower > 0) parts.insert(parts.begin(), margin(x, lower, true));
  if (upper > 0) parts.push_back(margin(x, upper, false));
  return concat(parts, dimension);
}

void check_padding(const Tensor& x, const std::vector<std::ptrdiff_t>& lower,
                   const std::vector<std::ptrdiff_t>& upper) {
  if (lower.size() != upper.size() || lower.size() > x.rank()) {
    fail<poplibs_error>("cannot pad ", lower.size(), " lower and ", upper.size(), " upper ends of the shape ",
                        x.shapeToString());
  }
}

Tensor padding_value(Graph& graph, const Tensor& x, const TensorOrNumber& value,
                     padding::MappingMethod method) {
  if (value.is_tensor) return value.tensor.reshape({});
  Tensor constant = scalar(graph, x.elementType(), value.number);
  if (method == padding::MappingMethod::EDGE && x.numElements() > 0)
    graph.setTileMapping(constant, graph.getTileMapping(x.flatten()[0], false));
  return constant;
}

Extents sliced_shape(Extents shape, const Extents& dims, const Extents& sizes) {
  if (dims.size() != sizes.size() || std::set(dims.begin(), dims.end()).size() != dims.size())
    fail<poplibs_error>("the dimensions ", to_text(dims), " must differ, and each have one of the sizes ",
                        to_text(sizes));
  for (std::size_t i = 0; i < dims.size(); ++i) {
    if (dims[i] >= shape.size() || sizes[i] > shape[dims[i]])
      fail<poplibs_error>("the shape ", to_text(shape), " has no ", sizes[i], " positions in dimension ",
                          dims[i]);
    shape[dims[i]] = sizes[i];
  }
  return shape;
}

/// Offsets into a dimension, with what the options make of those that are out of range.
struct Offsets {
  Offsets(Graph& graph, Sequence& prog, const Tensor& given, std::size_t extent, const OptionFlags& options) {
    if (given.elementType().isFloatingPoint())
      fail<poplibs_error>("offsets are integers, not ", given.elementType());
    const Tensor offsets = op::cast(prog, given, plait::DType::int64);
    counts = op::logical_and(prog, op::less_equal(prog, 0, offsets), op::less(prog, offsets, extent));
    safe = op::where(prog, counts, offsets, 0);

    const Tensor is_not_padding = is_set(options, "paddingIndexUsed")
                                      ? op::logical_not(prog, op::equal(prog, offsets, extent))
                                      : op::equal(prog, offsets, offsets);
    if (is_set(options, "remapOutOfBoundIndices")) {
      counts = is_not_padding;
    } else if (is_set(options, "validateIndices")) {
      // Plait's own lookup refuses them, but would count a negative one from the end.
      const Tensor unsigned_offsets = op::cast(prog, offsets, plait::DType::uint32);
      safe =
          op::gather(prog, counting(graph, extent), op::where(prog, is_not_padding, unsigned_offsets, 0), 0);
    }
  }

  Tensor safe;    ///< The offsets, with 0 for each that is out of range.
  Tensor counts;  ///< Whether each reads and writes.
};

/// The positions of one slice along each of its dimensions.
struct Window {
  Window(Graph& graph, Sequence& prog, const Tensor& x, const Tensor& offset, const Extents& dims,
         const Extents& sizes, const OptionFlags& options)
      : shape(sliced_shape(x.shape(), dims, sizes)), counts(scalar(graph, BOOL, 1)) {
    if (offset.rank() == 0 || offset.dim(0) != dims.size())
      fail<poplibs_error>(dims.size(), " dimensions need an offset each, not the shape ",
                          offset.shapeToString());
    for (std::size_t i = 0; i < dims.size(); ++i) {
      // An offset may come as a copy for each tile.
      const Offsets start(graph, prog, offset[i].flatten()[0], x.dim(dims[i]), options);
      positions.push_back(
          op::rem(prog, op::add(prog, start.safe, counting(graph, sizes[i])), x.dim(dims[i])));
      counts = op::logical_and(prog, counts, start.counts);
    }
  }

  Extents shape;
  Tensor counts;
  std::vector<Tensor> positions;
};

/// The dimension of many slices.
int only_dimension(const Tensor& x, const Tensor& offsets, const Extents& dims, const Extents& sizes) {
  if (sizes != Extents{1})
    fail<poplibs_error>("many slices take one position of one dimension, not ", to_text(sizes));
  sliced_shape(x.shape(), dims, sizes);
  check_shape(offsets, {offsets.numElements(), 1}, "the offsets");
  return static_cast<int>(dims[0]);
}

/// Offsets that do not count go to a spare position past the end.
void update_many(Graph& graph, Sequence& prog, const Tensor& x, const Tensor& slices, const Tensor& offsets,
                 const Extents& dims, const Extents& sizes, const OptionFlags& options,
                 std::optional<plait::Reduction> reduction) {
  const int axis = only_dimension(x, offsets, dims, sizes);
  check_shape(slices, joined({offsets.dim(0)}, sliced_shape(x.shape(), dims, sizes)), "the slices");
  const Offsets at(graph, prog, offsets.flatten(), x.dim(axis), options);
  const Tensor updates = widen(prog, slices.squeeze({dims[0] + 1}).dimRoll(0, axis));
  const Tensor spare = frame(prog, widen(prog, x), axis, 0, 1);
  const Tensor updated =
      op::scatter(prog, spare, op::where(prog, at.counts, at.safe, x.dim(axis)), updates, axis, reduction);
  store(prog, updated.slice(0, x.dim(axis), axis), x);
}

}  // namespace

Tensor pad(Graph& graph, const Tensor& tensor, std::ptrdiff_t lower, std::ptrdiff_t upper, unsigned dimension,
           const TensorOrNumber& value, padding::MappingMethod method) {
  return pad_with(tensor, lower, upper, dimension, [&](const Tensor& x, std::size_t count, bool) {
    Extents shape = x.shape();
    shape[dimension] = count;
    Tensor margin = padding_value(graph, x, value, method);
    poputil::broadcastToMatch(margin, shape);
    return margin;
  });
}

Tensor pad(const Tensor& tensor, std::ptrdiff_t lower, std::ptrdiff_t upper, unsigned dimension,
           padding::Type type) {
  return pad_with(tensor, lower, upper, dimension, [&](const Tensor& x, std::size_t count, bool is_lower) {
    const std::size_t size = x.dim(dimension);
    if (size <= (type == padding::Type::EDGE ? 0 : count))
      fail<poplibs_error>(size, " elements are too few to give ", count, " of padding");
    const Tensor outwards = is_lower ? x : x.reverse(dimension);
    if (type == padding::Type::EDGE) return outwards.slice(0, 1, dimension).broadcast(count, dimension);
    const Tensor mirrored = outwards.slice(1, count + 1, dimension);
    return is_lower ? mirrored.reverse(dimension) : mirrored;
  });
}

Tensor pad(Graph& graph, const Tensor& tensor, const std::vector<std::ptrdiff_t>& lower,
           const std::vector<std::ptrdiff_t>& upper, const TensorOrNumber& value,
           padding::MappingMethod method) {
  check_padding(tensor, lower, upper);
  Tensor result = tensor;
  for (unsigned i = 0; i < lower.size(); ++i)
    result = pad(graph, result, lower[i], upper[i], i, value, method);
  return result;
}

Tensor pad(const Tensor& tensor, const std::vector<std::ptrdiff_t>& lower,
           const std::vector<std::ptrdiff_t>& upper, padding::Type type) {
  check_padding(tensor, lower, upper);
  Tensor result = tensor;
  for (unsigned i = 0; i < lower.size(); ++i) result = pad(result, lower[i], upper[i], i, type);
  return result;
}

Tensor createSliceableTensor(Graph& graph, const Type& type, const Extents& shape, const Extents&,
                             const Extents&, std::size_t /*minGrainSize*/, const DebugContext& debugContext) {
  return new_mapped(graph, type, shape, debugContext);
}

Tensor createSliceableTensor(Graph& graph, const Type& type, const Extents& shape, const Extents&,
                             const Extents&, const SlicePlan&, const OptionFlags&,
                             const DebugContext& debugContext) {
  return new_mapped(graph, type, shape, debugContext);
}

Tensor createSliceTensor(Graph& graph, const Tensor& tensor, const Extents& dims, const Extents& sizes,
                         std::size_t numIndices, const DebugContext& debugContext) {
  return createSliceTensor(graph, tensor.elementType(), tensor.shape(), dims, sizes, numIndices, {}, {},
                           debugContext);
}

Tensor createSliceTensor(Graph& graph, const Type& type, const Extents& shape, const Extents& dims,
                         const Extents& sizes, std::size_t numIndices, const SlicePlan&, const OptionFlags&,
                         const DebugContext& debugContext) {
  return new_mapped(graph, type, joined({numIndices}, sliced_shape(shape, dims, sizes)), debugContext);
}

Tensor createIndicesTensor(Graph& graph, const Extents& dims, std::size_t numIndices, const SlicePlan&,
                           const OptionFlags&, const DebugContext& debugContext) {
  return new_mapped(graph, UNSIGNED_INT, {numIndices, dims.size()}, debugContext);
}

Tensor dynamicSlice(Graph& graph, const Tensor& tensor, const Tensor& offset, const Extents& dims,
                    const Extents& sizes, Sequence& prog, const DebugContext&, const OptionFlags& options) {
  const Window window(graph, prog, tensor, offset, dims, sizes, options);
  Tensor slice = tensor;
  for (std::size_t i = 0; i < dims.size(); ++i) slice = op::gather(prog, slice, window.positions[i], dims[i]);
  return mapped(graph, op::where(prog, window.counts, slice, scalar(graph, tensor.elementType(), 0)),
                tensor.elementType());
}

void dynamicSliceWithOutput(Graph& graph, const Tensor& output, const Tensor& tensor, const Tensor& offset,
                            const Extents& dims, const Extents& sizes, Sequence& prog, const DebugContext&,
                            const OptionFlags& options) {
  check_shape(output, sliced_shape(tensor.shape(), dims, sizes), "the output");
  assign(prog, dynamicSlice(graph, tensor, offset, dims, sizes, prog, {}, options), output);
}

void dynamicUpdate(Graph& graph, const Tensor& tensor, const Tensor& slice, const Tensor& offset,
                   const Extents& dims, const Extents& sizes, Sequence& prog, const DebugContext&,
                   const OptionFlags& options) {
  const Window window(graph, prog, tensor, offset, dims, sizes, options);
  check_shape(slice, window.shape, "the slice");
  // It narrows down one dimension at a time, and then puts each part back into the one before.
  std::vector<Tensor> parts = {tensor};
  for (std::size_t i = 0; i < dims.size(); ++i)
    parts.push_back(op::gather(prog, parts[i], window.positions[i], dims[i]));
  Tensor updated = op::where(prog, window.counts, slice, parts.back());
  for (std::size_t i = dims.size(); i-- > 0;)
    updated = op::scatter(prog, parts[i], window.positions[i], updated, dims[i], std::nullopt);
  assign(prog, updated, tensor);
}

Tensor multiSlice(Graph& graph, const Tensor& tensor, const Tensor& offsets, const Extents& dims,
                  const Extents& sizes, Sequence& prog, const SlicePlan&, const OptionFlags& options,
                  const DebugContext&) {
  const int axis = only_dimension(tensor, offsets, dims, sizes);
  const Offsets at(graph, prog, offsets.flatten(), tensor.dim(axis), options);
  const Tensor slices = op::gather(prog, tensor, at.safe, axis).dimRoll(axis, 0).expand({dims[0] + 1});
  const Tensor counts = at.counts.expand(Extents(tensor.rank(), 1));
  return mapped(graph, op::where(prog, counts, slices, scalar(graph, tensor.elementType(), 0)),
                tensor.elementType());
}

void multiUpdate(Graph& graph, const Tensor& tensor, const Tensor& slices, const Tensor& offsets,
                 const Extents& dims, const Extents& sizes, Sequence& prog, const SlicePlan&,
                 const OptionFlags& options, const DebugContext&) {
  update_many(graph, prog, tensor, slices, offsets, dims, sizes, options, std::nullopt);
}

void multiUpdateAdd(Graph& graph, const Tensor& tensor, const Tensor& slices, const Tensor& offsets,
                    const Tensor& scale, const Extents& dims, const Extents& sizes, Sequence& prog,
                    const SlicePlan&, const OptionFlags& options, const DebugContext&) {
  update_many(graph, prog, tensor, scaled(prog, slices, scale), offsets, dims, sizes, options,
              plait::Reduction::sum);
}

void multiUpdateMax(Graph& graph, const Tensor& tensor, const Tensor& slices, const Tensor& offsets,
                    const Extents& dims, const Extents& sizes, Sequence& prog, const SlicePlan&,
                    const OptionFlags& options, const DebugContext&) {
  update_many(graph, prog, tensor, slices, offsets, dims, sizes, options, plait::Reduction::max);
}

}  // namespace popops
