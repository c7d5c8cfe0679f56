// Sums, products and extremes across bottoms, blobs and axes.
#include <algorithm>
#include <array>

#include "nn/caffe/layer_types.hpp"

namespace plait::nn::caffe {
namespace {

Tensor eltwise(Layer& layer, Program& program) {
  enum class Operation : std::uint8_t { product, sum, max };
  const Operation operation = layer.params().choice("operation", {"PROD", "SUM", "MAX"}, Operation::sum);
  const std::vector<float> coefficients = layer.params().list<float>("coeff");
  layer.params().ignore({"stable_prod_grad"});
  const std::vector<Tensor>& bottoms = layer.bottoms();
  if (!coefficients.empty() && (operation != Operation::sum || coefficients.size() != bottoms.size())) {
    fail("coeff is only for SUM, and is given once for each of the {} bottoms", bottoms.size());
  }

  const auto term = [&](std::size_t i) {
    if (bottoms[i].shape() != bottoms[0].shape()) {
      fail("its bottoms must have one shape, not {} and {}", bottoms[0].shape(), bottoms[i].shape());
    }
    return coefficients.empty() || coefficients[i] == 1 ? bottoms[i]
                                                        : mul(program, bottoms[i], coefficients[i]);
  };
  const auto combine = std::array{mul, add, maximum}.at(static_cast<std::size_t>(operation));
  Tensor y = term(0);
  for (std::size_t i = 1; i < bottoms.size(); ++i) y = combine(program, y, term(i));
  return y;
}

/// The second bottom of a Scale or a Bias, or else its first blob.
Tensor read_operand(Layer& layer) {
  const std::int64_t rank = layer.params().integer("num_axes", 1);
  if (layer.bottom_count() > 1) return layer.bottom(1);
  if (rank == 0) return layer.next_blob({}, "filler");
  const Shape& shape = layer.bottom().shape();
  const int first = layer.axis(1);
  if (rank < -1 || rank > std::ssize(shape) - first) {
    fail("num_axes, {}, does not fit the bottom {} from axis {}", rank, shape, first);
  }
  return layer.next_blob({shape.begin() + first, rank < 0 ? shape.end() : shape.begin() + first + rank},
                         "filler");
}

/// Views `operand` so that it broadcasts over the first bottom, from the layer's axis.
Tensor lined_up(Layer& layer, const Tensor& operand) {
  const Shape& shape = layer.bottom().shape();
  if (operand.rank() == 0) {
    layer.params().ignore({"axis"});
    return operand;
  }
  const int first = layer.axis(1);
  const int after = layer.bottom().rank() - first - operand.rank();
  if (after < 0 || !std::equal(shape.begin() + first, shape.end() - after, operand.shape().begin())) {
    fail("the second bottom, {}, must match the first, {}, from axis {}", operand.shape(), shape, first);
  }
  return operand.reshape(splice(Shape(after, 1), 0, 0, operand.shape()));
}

Tensor bias(Layer& layer, Program& program) {
  return add(program, layer.bottom(), lined_up(layer, read_operand(layer)));
}

Tensor scale(Layer& layer, Program& program) {
  const Tensor factor = read_operand(layer);
  Tensor y = mul(program, layer.bottom(), lined_up(layer, factor));
  if (!layer.params().flag("bias_term")) return y;
  return add(program, y, lined_up(layer, layer.next_blob(factor.shape(), "bias_filler")));
}

Tensor add_bias_term(Layer& layer, Program& program, const Tensor& rows) {
  if (!layer.params().flag("bias_term", true)) return rows;
  return add(program, rows, layer.next_blob({rows.dim(-1)}, "bias_filler"));
}

Tensor inner_product(Layer& layer, Program& program) {
  const Tensor& x = layer.bottom();
  const int axis = layer.axis(1);
  const std::int64_t depth = count(x, axis, x.rank());
  const std::int64_t features = read_count(layer.params(), "num_output");
  const Tensor weights = layer.params().flag("transpose")
                             ? layer.next_blob({depth, features}, "weight_filler")
                             : layer.next_blob({features, depth}, "weight_filler").transpose();
  const Tensor y = matmul(program, x.reshape({count(x, 0, axis), depth}), weights);
  return add_bias_term(layer, program, y).reshape(splice(x.shape(), axis, x.rank(), {features}));
}

/// The rows of `table` that the floats in `indices` name.
Tensor look_up(Program& program, const Tensor& table, const Tensor& indices) {
  // `gather` takes -1 for the last row. Here a negative index is an error, so it is moved past the end.
  const Tensor checked = where(program, less_equal(program, 0, indices), indices, table.dim(0));
  return gather(program, table, cast(program, checked, DType::int64));
}

Tensor embed(Layer& layer, Program& program) {
  const Shape shape = {read_count(layer.params(), "input_dim"), read_count(layer.params(), "num_output")};
  return add_bias_term(layer, program,
                       look_up(program, layer.next_blob(shape, "weight_filler"), layer.bottom()));
}

Tensor batch_reindex(Layer& layer, Program& program) {
  expect_least_rank("the first bottom", layer.bottom(), 1);
  expect_rank("the second bottom", layer.bottom(1), 1);
  return look_up(program, layer.bottom(), layer.bottom(1));
}

Tensor reduction(Layer& layer, Program& program) {
  enum class Operation : std::uint8_t { sum, absolute_sum, square_sum, mean };
  const Operation operation =
      layer.params().choice("operation", {"SUM", "ASUM", "SUMSQ", "MEAN"}, Operation::sum, 1);
  Tensor x = layer.bottom();
  if (operation == Operation::absolute_sum) x = abs(program, x);
  if (operation == Operation::square_sum) x = mul(program, x, x);
  const Tensor y = reduce(program, operation == Operation::mean ? Reduction::mean : Reduction::sum, x,
                          axis_range(layer.axis(0), x.rank()));
  return mul(program, y, layer.params().real("coeff", 1));
}

/// The `k` largest values along `axis`, and their positions as floats. Of equal values, the last comes first.
std::pair<Tensor, Tensor> largest(Program& program, const Tensor& x, int axis, std::int64_t k) {
  if (k > x.dim(axis)) fail("top_k, {}, is more than the {} values that there are", k, x.dim(axis));
  const Tensor reversed = x.flip(axis);
  TopK top;
  if (k == 1) {  // argmax has a faster kernel than sorting
    top.indices = argmax(program, reversed, axis, true);
    top.values = take_along_axis(program, reversed, top.indices, axis);
  } else {
    top = top_k(program, reversed, k, axis);
  }
  return {top.values, cast(program, sub(program, x.dim(axis) - 1, top.indices), DType::float32)};
}

Tensor arg_max(Layer& layer, Program& program) {
  const Tensor& x = layer.bottom();
  const std::int64_t k = read_count(layer.params(), "top_k", 1);
  const bool gives_values = layer.params().flag("out_max_val");
  if (layer.params().has("axis")) {
    const auto [values, places] = largest(program, x, layer.axis(0), k);
    return gives_values ? values : places;
  }
  expect_least_rank("the bottom", x, 1);
  const auto [values, places] = largest(program, x.reshape({x.dim(0), 1, count(x, 1, x.rank())}), 2, k);
  const Tensor y = gives_values ? concat({places, values}, 1) : places;
  return y.reshape(splice(y.shape(), 3, 3, Shape(std::max(x.rank() - 3, 0), 1)));
}

}  // namespace

LayerTypes arithmetic_layers() {
  return {
      {"ArgMax", "argmax_param", arg_max},
      {"BatchReindex", "", batch_reindex},
      {"Bias", "bias_param", bias, Learns::unless_given},
      {"Eltwise", "eltwise_param", eltwise},
      {"Embed", "embed_param", embed, Learns::always},
      {"InnerProduct", "inner_product_param", inner_product, Learns::always},
      {"Reduction", "reduction_param", reduction},
      {"Scale", "scale_param", scale, Learns::unless_given},
  };
}

}  // namespace plait::nn::caffe
