// The ops that look across elements. Each is brought to its primitive's plain form by views.
#include <algorithm>

#include "base/fail.hpp"
#include "base/shape.hpp"
#include "graph/front_end.hpp"
#include "graph/lengths/lengths.hpp"
#include "graph/window.hpp"
#include "ops/indexing.hpp"
#include "ops/reduce.hpp"

namespace plait {
namespace {

using graph::as_type;
using graph::Extent;
using graph::extent_of;
using graph::to_slides;

/// Appends an op that sums, for which float16 is too narrow: it is widened on the way in and out.
template <class Op>
Tensor apply_wide(Program& program, Op op, std::vector<Tensor> operands) {
  const bool is_half =
      std::ranges::all_of(operands, [](const Tensor& x) { return x.dtype() == DType::float16; });
  for (Tensor& operand : operands) operand = is_half ? as_type(program, operand, DType::float32) : operand;
  const Tensor result = graph::apply(program, std::make_shared<Op>(std::move(op)), operands);
  return is_half && is_float(result.dtype()) ? as_type(program, result, DType::float16) : result;
}

Tensor find_extreme(Program& program, ops::Reduce::Kind kind, const Tensor& x, int axis, bool keep_dims) {
  axis = normalize_axis(axis, x.rank());
  if (const Extent length = extent_of(x, axis); !length.is_fixed() && is_at_most(1, length) != true)
    graph::fail_if(program, equal(program, length_of(x, axis), 0),
                   "an empty axis has no greatest or least element");
  const Tensor result = apply_wide(program, ops::Reduce(kind, axis), {x});
  return keep_dims ? result : result.reshape(splice(x.shape(), axis, axis + 1, {}));
}

ops::Reduce::Kind primitive_for(Reduction reduction) {
  switch (reduction) {
    case Reduction::product: return ops::Reduce::Kind::product;
    case Reduction::min: return ops::Reduce::Kind::min;
    case Reduction::max: return ops::Reduce::Kind::max;
    default: return ops::Reduce::Kind::sum;
  }
}

/// The positions of the first `count` elements along `axis`, once that is sorted.
Tensor first_in_order(Program& program, const Tensor& x, const Extent& count, int axis, bool descending) {
  axis = normalize_axis(axis, x.rank());
  const Extent length = extent_of(x, axis);
  const bool is_open = !count.is_fixed() || !length.is_fixed();
  if (is_open && !(graph::expect_at_most(0, count) && graph::expect_at_most(count, length)))
    fail("cannot take {} of axis {} of {}", to_string(graph::Extents{count}), axis,
         to_string(graph::extents_of(x)));
  const std::int64_t capacity = is_open ? std::min(count.most(), x.dim(axis)) : count.constant();
  return graph::with_extent(
      graph::apply(program, std::make_shared<ops::Sort>(axis, capacity, descending), {x}), axis, count);
}

}  // namespace

ops::Window graph::to_slides(const Shape& kernel, const Window& window) {
  ops::Window slides(kernel.size());
  const auto fill = [&](std::string_view name, const Shape& values, std::int64_t ops::Slide::*field) {
    if (!values.empty() && values.size() != kernel.size()) {
      fail("a kernel of {} needs {} {}, not {}", kernel, kernel.size(), name, values);
    }
    for (std::size_t axis = 0; axis < values.size(); ++axis) slides[axis].*field = values[axis];
  };
  fill("extents", kernel, &ops::Slide::kernel);
  fill("strides", window.strides, &ops::Slide::stride);
  fill("dilations", window.dilations, &ops::Slide::dilation);
  fill("pads before", window.pad_before, &ops::Slide::pad_before);
  fill("pads after", window.pad_after, &ops::Slide::pad_after);
  return slides;
}

Tensor reduce(Program& program, Reduction reduction, const Tensor& x, const Axes& axes, bool keep_dims) {
  if (axes.empty()) return cast(program, x, x.dtype());  // a result is never the operand itself
  std::vector<bool> reduced(x.rank());
  for (const int axis : axes) {
    if (reduced[normalize_axis(axis, x.rank())]) fail("reduce: the axes {} name one twice", axes);
    reduced[normalize_axis(axis, x.rank())] = true;
  }

  // Each run of neighbouring axes is merged into one and reduced, from the last.
  Tensor result = x.dtype() == DType::float16 ? as_type(program, x, DType::float32) : x;
  Shape shape = x.shape();
  Extent count = 1;
  for (int last = x.rank(); last > 0; --last) {
    if (!reduced[last - 1]) continue;
    int first = last - 1;
    while (first > 0 && reduced[first - 1] && !graph::has_lengths(result)) --first;
    const std::int64_t length = element_count({shape.begin() + first, shape.begin() + last});
    result = result.reshape(splice(shape, first, last, {length}));
    shape = splice(shape, first, last, Shape(keep_dims ? last - first : 0, 1));
    result = apply_wide(program, ops::Reduce(primitive_for(reduction), first), {result}).reshape(shape);
    for (int axis = first; axis < last; ++axis) count = count * extent_of(x, axis);
    last = first + 1;
  }
  if (reduction == Reduction::mean) {
    result = count.is_fixed()
                 ? div(program, result, count.constant())
                 : div(program, result, as_type(program, graph::scalar_beside(x, count), result.dtype()));
  }
  return as_type(program, result, x.dtype());
}

Tensor argmax(Program& program, const Tensor& x, int axis, bool keep_dims) {
  return find_extreme(program, ops::Reduce::Kind::argmax, x, axis, keep_dims);
}

Tensor argmin(Program& program, const Tensor& x, int axis, bool keep_dims) {
  return find_extreme(program, ops::Reduce::Kind::argmin, x, axis, keep_dims);
}

Tensor softmax(Program& program, const Tensor& x, int axis) {
  if (x.dtype() == DType::float64 && !extent_of(x, axis).is_fixed()) {
    // Its op has no kernel, and would become a sum over the capacity, whose bits depend on that.
    const Tensor weights = exp(program, sub(program, x, reduce(program, Reduction::max, x, {axis}, true)));
    return div(program, weights, reduce(program, Reduction::sum, weights, {axis}, true));
  }
  return apply_wide(program, ops::Softmax(normalize_axis(axis, x.rank())), {x});
}

Tensor cumsum(Program& program, const Tensor& x, int axis) {
  return apply_wide(program, ops::Scan(ops::Reduce::Kind::sum, normalize_axis(axis, x.rank())), {x});
}

Tensor cumprod(Program& program, const Tensor& x, int axis) {
  return apply_wide(program, ops::Scan(ops::Reduce::Kind::product, normalize_axis(axis, x.rank())), {x});
}

Tensor sort(Program& program, const Tensor& x, int axis, bool descending) {
  axis = normalize_axis(axis, x.rank());
  if (!std::ranges::all_of(graph::extents_of(x), &Extent::is_fixed))
    return graph::top_k(program, x, extent_of(x, axis), axis, descending).values;
  DType wide = x.dtype();
  if (size_of(wide) < 4) wide = is_float(wide) ? DType::float32 : DType::int32;
  const auto op = std::make_shared<ops::SortValues>(axis, descending);
  return as_type(program, graph::apply(program, op, {as_type(program, x, wide)}), x.dtype());
}

Tensor argsort(Program& program, const Tensor& x, int axis, bool descending) {
  return first_in_order(program, x, extent_of(x, axis), axis, descending);
}

TopK top_k(Program& program, const Tensor& x, std::int64_t k, int axis, bool largest) {
  return graph::top_k(program, x, k, axis, largest);
}

TopK graph::top_k(Program& program, const Tensor& x, const Extent& k, int axis, bool largest) {
  const Tensor indices = first_in_order(program, x, k, axis, largest);
  return {take_along_axis(program, x, indices, axis), indices};
}

Tensor matmul(Program& program, const Tensor& a, const Tensor& b) {
  // Factors are widened before they are broadcast, or weights would be stored once for each batch.
  const bool is_half = a.dtype() == DType::float16 && b.dtype() == DType::float16;
  const auto wide = [&](const Tensor& x) { return is_half ? as_type(program, x, DType::float32) : x; };
  const Tensor wide_a = wide(a);
  return graph::batched_product(wide_a, wide(b), [&](const Tensor& left, const Tensor& right) {
    const Tensor product = graph::apply(program, std::make_shared<ops::MatMul>(), {left, right});
    return is_half ? as_type(program, product, DType::float16) : product;
  });
}

Tensor graph::batched_product(const Tensor& a, const Tensor& b,
                              const std::function<Tensor(const Tensor&, const Tensor&)>& multiply) {
  const auto as_matrix = [](const Tensor& x, int axis) {
    return x.rank() == 1 ? x.reshape(splice(x.shape(), axis, axis, {1})) : x;
  };
  std::array factors = {as_matrix(a, 0), as_matrix(b, 1)};
  auto& [left, right] = factors;
  if (a.rank() == 0 || b.rank() == 0 || !graph::unify(left, left.rank() - 1, right, right.rank() - 2)) {
    fail("matmul needs [..., m, k] and [..., k, n], or a vector [k] for either, not {} and {}",
         to_string(graph::extents_of(a)), to_string(graph::extents_of(b)));
  }
  graph::unify_all(factors, 2);
  const auto batch_of = [](const Tensor& x) { return Shape(x.shape().begin(), x.shape().end() - 2); };
  Shape shape = with_context([&] { return fmt::format("matmul of {} and {}", a.shape(), b.shape()); },
                             [&] { return broadcast_shapes(batch_of(factors[0]), batch_of(factors[1])); });
  const auto batched = [&](const Tensor& x) {
    return x.broadcast_to(splice(x.shape(), 0, x.rank() - 2, shape));
  };
  const Tensor product = multiply(batched(left), batched(right));
  if (a.rank() > 1) shape.push_back(left.dim(-2));
  if (b.rank() > 1) shape.push_back(right.dim(-1));
  return product.reshape(shape);
}

Tensor conv(Program& program, const Tensor& x, const Tensor& weights, const Window& window,
            std::int64_t groups) {
  if (weights.rank() < 3)
    fail("conv needs weights [features, channels / groups, kernel...], not {}", weights.shape());
  const Shape kernel(weights.shape().begin() + 2, weights.shape().end());
  const ops::Window slides = to_slides(kernel, window);
  Tensor y = apply_wide(program, ops::Conv(slides, groups), {x, weights});
  for (int axis = 2; const auto& [taps, stride, dilation, before, after] : slides) {
    if (const Extent length = extent_of(x, axis); !length.is_fixed()) {
      const Extent count = floor_quotient(length + before + after - (taps - 1) * dilation - 1, stride) + 1;
      if (is_at_most(1, count) == false)
        fail("the window is larger than the input {}", to_string(graph::extents_of(x)));
      y = graph::with_extent(y, axis, greatest(count, 0));
    }
    ++axis;
  }
  return y;
}

Tensor max_pool(Program& program, const Tensor& x, const Shape& kernel, const Window& window) {
  return apply_wide(program, ops::Pool(ops::Pool::Kind::max, to_slides(kernel, window)), {x});
}

Tensor average_pool(Program& program, const Tensor& x, const Shape& kernel, const Window& window) {
  return apply_wide(program, ops::Pool(ops::Pool::Kind::average, to_slides(kernel, window)), {x});
}

}  // namespace plait
