#include "journal.hpp"

namespace poplar {

using detail::Call;
using detail::fail;
using detail::to_axis;
using detail::to_signed;
using detail::view;

namespace {

const Call kIndex("view.index", [](const plait::Tensor& x, std::int64_t position) { return x[position]; });
const Call kSlice("view.slice", [](const plait::Tensor& x, int axis, std::int64_t begin, std::int64_t end,
                                   std::int64_t step) { return x.slice(axis, begin, end, step); });
const Call kFlip("view.flip", [](const plait::Tensor& x, int axis) { return x.flip(axis); });
const Call kReshape("view.reshape",
                    [](const plait::Tensor& x, const plait::Shape& shape) { return x.reshape(shape); });
const Call kPermute("view.permute",
                    [](const plait::Tensor& x, const plait::Axes& order) { return x.permute(order); });
const Call kBroadcast("view.broadcast", [](const plait::Tensor& x, const plait::Shape& shape) {
  return x.broadcast_to(shape);
});
const Call kConcat("view.concat", &plait::concat);

/// The view that `make` returns, with the type of `tensor`.
template <class Make, class... Arguments>
Tensor derive(const Tensor& tensor, const Make& make, const Arguments&... arguments) {
  return detail::Access::tensor(detail::refusing_as<index_error>([&] { return make(arguments...); }),
                                tensor.elementType());
}

void check_range(const Tensor& tensor, unsigned begin, unsigned end) {
  if (begin > end || end > tensor.rank()) {
    fail<index_error>("the shape ", tensor.shapeToString(), " has no dimensions ", Interval(begin, end));
  }
}

}  // namespace

std::int64_t detail::to_signed(std::size_t number) {
  if (!std::in_range<std::int64_t>(number)) fail<index_error>(number, " is too large: was it negative?");
  return static_cast<std::int64_t>(number);
}

plait::Shape detail::to_shape(ArrayRef<std::size_t> extents) {
  plait::Shape shape(extents.size());
  std::ranges::transform(extents, shape.begin(), to_signed);
  return shape;
}

std::string detail::to_text(ArrayRef<std::size_t> shape) {
  std::string text;
  for (const std::size_t extent : shape) text += (text.empty() ? "" : ",") + std::to_string(extent);
  return "{" + text + "}";
}

int detail::to_axis(const Tensor& tensor, std::size_t dimension) {
  if (dimension >= tensor.rank()) {
    fail<index_error>("the shape ", tensor.shapeToString(), " has no dimension ", dimension);
  }
  return static_cast<int>(dimension);
}

std::vector<plait::Tensor> detail::views(ArrayRef<Tensor> tensors) {
  std::vector<plait::Tensor> result(tensors.size());
  std::ranges::transform(tensors, result.begin(), view);
  return result;
}

std::vector<std::size_t> Tensor::shape() const {
  return {view(*this).shape().begin(), view(*this).shape().end()};
}
unsigned Tensor::rank() const { return view(*this).rank(); }
std::size_t Tensor::dim(unsigned dimension) const { return view(*this).dim(to_axis(*this, dimension)); }
std::size_t Tensor::numElements() const { return view(*this).size(); }

std::string Tensor::shapeToString() const { return detail::to_text(shape()); }

Tensor Tensor::operator[](std::size_t position) const {
  return derive(*this, kIndex, *this, to_signed(position));
}

Tensor Tensor::index(ArrayRef<std::size_t> indices) const {
  Tensor result = *this;
  for (const std::size_t position : indices) result = result[position];
  return result;
}

Tensor Tensor::slice(std::size_t begin, std::size_t end, unsigned dimension) const {
  return derive(*this, kSlice, *this, to_axis(*this, dimension), to_signed(begin), to_signed(end), 1);
}

Tensor Tensor::slice(const Interval& region, unsigned dimension) const {
  return slice(region.begin(), region.end(), dimension);
}

Tensor Tensor::slice(ArrayRef<std::size_t> begin, ArrayRef<std::size_t> end) const {
  if (begin.size() != end.size()) {
    fail<index_error>("a slice has ", begin.size(), " beginnings and ", end.size(), " ends");
  }
  Tensor result = *this;
  for (unsigned i = 0; i < begin.size(); ++i) result = result.slice(begin[i], end[i], i);
  return result;
}

std::vector<Tensor> Tensor::slices(ArrayRef<Interval> regions, unsigned dimension) const {
  std::vector<Tensor> parts;
  parts.reserve(regions.size());
  for (const Interval& region : regions) parts.push_back(slice(region, dimension));
  return parts;
}

Tensor Tensor::subSample(unsigned stride, unsigned dimension) const {
  const int axis = to_axis(*this, dimension);
  return derive(*this, kSlice, *this, axis, 0, view(*this).dim(axis), stride);
}

Tensor Tensor::reverse(unsigned dimension) const {
  return derive(*this, kFlip, *this, to_axis(*this, dimension));
}

Tensor Tensor::reshape(ArrayRef<std::size_t> extents) const {
  return derive(*this, kReshape, *this, detail::to_shape(extents));
}

Tensor Tensor::reshapePartial(unsigned begin, unsigned end, ArrayRef<std::size_t> extents) const {
  check_range(*this, begin, end);
  std::vector<std::size_t> result = shape();
  result.insert(result.erase(result.begin() + begin, result.begin() + end), extents.begin(), extents.end());
  return reshape(result);
}

Tensor Tensor::flatten() const { return reshape({numElements()}); }

Tensor Tensor::flatten(unsigned begin, unsigned end) const {
  check_range(*this, begin, end);
  std::size_t merged = 1;
  for (unsigned i = begin; i < end; ++i) merged *= dim(i);
  return reshapePartial(begin, end, {merged});
}

Tensor Tensor::expand(ArrayRef<std::size_t> dimensions) const {
  std::vector<std::size_t> result = shape();
  // It starts from the last, so that each insertion leaves the earlier positions as they were.
  for (const std::size_t position :
       std::multiset<std::size_t, std::greater<>>(dimensions.begin(), dimensions.end())) {
    if (position > rank()) fail<index_error>("cannot expand the shape ", shapeToString(), " at ", position);
    result.insert(result.begin() + to_signed(position), 1);
  }
  return reshape(result);
}

Tensor Tensor::squeeze(ArrayRef<std::size_t> dimensions) const {
  std::vector<std::size_t> result = shape();
  for (const std::size_t position :
       std::set<std::size_t, std::greater<>>(dimensions.begin(), dimensions.end())) {
    const int axis = to_axis(*this, position);
    if (result[axis] != 1)
      fail<index_error>("cannot squeeze dimension ", axis, " of the shape ", shapeToString());
    result.erase(result.begin() + axis);
  }
  return reshape(result);
}

Tensor Tensor::dimShuffle(ArrayRef<unsigned> permutation) const {
  plait::Axes order;
  for (const unsigned dimension : permutation) order.push_back(to_axis(*this, dimension));
  return derive(*this, kPermute, *this, order);
}

Tensor Tensor::dimShufflePartial(ArrayRef<unsigned> source, ArrayRef<unsigned> destination) const {
  std::map<int, unsigned> moves;
  for (std::size_t i = 0; i < std::min(source.size(), destination.size()); ++i) {
    moves.emplace(to_axis(*this, destination[i]), to_axis(*this, source[i]));
  }
  if (moves.size() != source.size() || moves.size() != destination.size()) {
    fail<index_error>("dimShufflePartial needs a destination of its own for each source");
  }
  std::vector<unsigned> order(rank());
  std::iota(order.begin(), order.end(), 0);
  for (const unsigned moved : source) std::erase(order, moved);
  for (const auto& [to, from] : moves) order.insert(order.begin() + to, from);
  return dimShuffle(order);
}

Tensor Tensor::dimRoll(unsigned source, unsigned destination) const {
  return dimShufflePartial({source}, {destination});
}

Tensor Tensor::transpose() const {
  if (rank() != 2) fail<index_error>("transpose needs a matrix, not the shape ", shapeToString());
  return dimShuffle({1, 0});
}

Tensor Tensor::broadcast(unsigned count, unsigned dimension) const {
  const int axis = to_axis(*this, dimension);
  const Tensor single = expand({dimension});
  plait::Shape repeated = view(single).shape();
  repeated[axis] = count;
  return derive(single, kBroadcast, single, repeated).flatten(dimension, dimension + 2);
}

Tensor concat(ArrayRef<Tensor> parts, unsigned dimension) {
  if (parts.empty()) fail<index_error>("concat needs at least one tensor");
  const int axis = to_axis(parts[0], dimension);
  return derive(parts[0], kConcat, parts.cloneAsVector(), axis);
}

Tensor concat(const Tensor& first, const Tensor& second, unsigned dimension) {
  return concat({first, second}, dimension);
}

Tensor append(const Tensor& first, const Tensor& second, unsigned dimension) {
  return concat(first, second.expand({dimension}), dimension);
}

}  // namespace poplar
