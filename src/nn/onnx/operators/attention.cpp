// Attention and rotary embedding, written out as products and a softmax, which the passes fuse.
#include <algorithm>
#include <cmath>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "nn/indexing.hpp"
#include "nn/layers.hpp"
#include "nn/onnx/operators/operators.hpp"

namespace plait::nn::onnx {
namespace {

/// A bias of this or less stands for minus infinity. Exporters write -10000, -1e9 or the lowest float.
constexpr double kHidingBias = -10000;

/// From [batch, length, heads * depth] to [batch, heads, length, depth], unless `x` is that already.
Tensor split_heads(const Tensor& x, std::int64_t heads) {
  for (const int axis : open_axes(x)) {
    if (axis != x.rank() - 2) expect_fixed(extent_of(x, axis), "only the sequence may be open");
  }
  if (x.rank() == 4) return x;
  if (x.rank() != 3 || heads < 1 || x.dim(2) % heads != 0)
    fail("cannot split {} into {} heads", x.shape(), heads);
  return x.reshape({x.dim(0), x.dim(1), heads, x.dim(2) / heads}).transpose(1, 2);
}

Tensor merge_heads(const Tensor& x) {
  return x.transpose(1, 2).reshape({x.dim(0), x.dim(2), x.dim(1) * x.dim(3)});
}

/// `x` with `fill` added to the end of `axis`, unless that is as long as `length` already.
Tensor extend_to(const Tensor& x, int axis, const Extent& length, double fill) {
  Extents margin = extents_of(x);
  const Extent own = extent_of(x, axis);
  if (graph::expect_at_most(length, own)) return x;
  margin[axis] = length - own;
  return concat({x, expand(graph::to_tensor(fill, x), margin)}, axis);
}

/// Queries, keys and values are [batch, heads, length, depth]. Masks broadcast to [batch, heads, queries,
/// keys].
class Attention {
 public:
  Attention(Node& node, Program& program, Tensor q, Tensor k, Tensor v)
      : keys(std::move(k)), values(std::move(v)), node_(node), program_(program), queries_(std::move(q)) {}

  Tensor keys;
  Tensor values;
  /// Whether the cap follows the masks, rather than comes before them.
  bool caps_last = false;
  /// The scores as they are at first, after each of those two, and after the softmax.
  std::array<Tensor, 4> scores;

  void prepend(const Tensor& past_keys, const Tensor& past_values) {
    keys = concat({past_keys, keys}, 2);
    values = concat({past_values, values}, 2);
  }

  Tensor key_positions() const { return positions_along(program_, keys, 2); }
  /// The positions of the queries as a column, counted from `first`.
  Tensor query_positions(const Operand& first) const {
    return add(program_, on_axis(positions_along(program_, queries_, 2), 0, 2), first);
  }
  /// How far each key lies before each query.
  Tensor distances_back(const Operand& first_query) const {
    return sub(program_, query_positions(first_query), key_positions());
  }

  void add_bias(const Tensor& bias) {
    const Tensor wide =
        as_type(program_, bias, queries_.dtype() == DType::float64 ? DType::float64 : DType::float32);
    bias_ = bias_ ? add(program_, *bias_, wide) : wide;
  }
  void keep_only(const Tensor& visible) {
    visible_ = visible_ ? logical_and(program_, *visible_, visible) : visible;
  }
  void hide_future(const Operand& first_query) {
    keep_only(less_equal(program_, key_positions(), query_positions(first_query)));
  }

  /// Whether each key lies within the length that `lengths` gives for its batch entry.
  Tensor within(const Tensor& lengths) const {
    return less(program_, key_positions(), as_type(program_, along(queries_, 0, lengths), DType::int64));
  }

  Tensor result(float cap = 0) {
    const std::int64_t heads = keys.dim(1);
    if (heads == 0 || queries_.dim(1) % heads != 0 || values.dim(1) != heads) {
      fail("the heads of the queries {} do not suit those of the keys {} and values {}", queries_.shape(),
           keys.shape(), values.shape());
    }
    Extents extents = extents_of(queries_);
    extents[3] = extent_of(keys, 2);
    const auto for_each_score = [&](const Tensor& x) {
      Tensor all = expand(x, extents);
      if (all.rank() != 4 || all.dim(0) != queries_.dim(0) || (extents[2] == 1 && all.dim(2) != 1) ||
          (extents[3] == 1 && all.dim(3) != 1) || all.dim(1) != queries_.dim(1))
        fail("cannot broadcast {} to {}", x.shape(), to_string(extents));
      return all;
    };
    const auto ungrouped = [&](const Tensor& x) {
      return x.reshape(splice(x.shape(), 1, x.rank() - 2, {queries_.dim(1)}));
    };
    // Heads that share their keys get an axis of their own, along which those broadcast.
    const auto grouped = [&](const Tensor& x) {
      return queries_.dim(1) == heads ? x : x.reshape(splice(x.shape(), 1, 2, {heads, x.dim(1) / heads}));
    };
    const auto operand = [&](const Tensor& x) { return grouped(widen(program_, x)); };
    const auto biased = [&](const Tensor& x) {
      return bias_ ? add(program_, x, grouped(for_each_score(*bias_))) : x;
    };
    const auto masked = [&](const Tensor& x) {
      return visible_ ? where(program_, grouped(for_each_score(*visible_)), x, -HUGE_VAL) : x;
    };
    const auto capped = [&](const Tensor& x) {
      return cap > 0 ? mul(program_, tanh(program_, div(program_, x, cap)), cap) : x;
    };
    const float scale = node_.real("scale", 0);
    scores[0] = mul(program_, matmul(program_, operand(queries_), operand(keys).transpose()),
                    scale != 0 ? scale : 1 / std::sqrt(static_cast<double>(queries_.dim(3))));
    if (caps_last) {
      scores[1] = masked(biased(scores[0]));
      if (bias_ && cap > 0) keep_only(less(program_, kHidingBias, *bias_));  // the cap would unmask it
      scores[2] = masked(capped(scores[1]));
    } else {
      scores[1] = capped(scores[0]);
      scores[2] = masked(biased(scores[1]));
    }
    scores[3] = softmax(program_, scores[2]);
    const Tensor y = ungrouped(matmul(program_, scores[3], operand(values)));
    for (Tensor& each : scores) each = ungrouped(each);
    return as_type(program_, y, queries_.dtype());
  }

  /// Zeroes the rows of `x` whose query sees no key, as with padding on the left. Their softmax is NaN, which
  /// the next layer would spread to every position.
  Tensor without_blind_rows(const Tensor& x) const {
    Tensor bias = bias_.value_or(filled(node_.graph(), DType::float32, {}, 0));
    if (visible_) bias = where(program_, *visible_, bias, -HUGE_VAL);
    const Tensor peak = reduce(program_, Reduction::max, bias, {bias.rank() - 1}, true);
    return where(program_, equal(program_, peak, -HUGE_VAL), 0, x);
  }

 private:
  Node& node_;
  Program& program_;
  Tensor queries_;
  std::optional<Tensor> bias_;
  std::optional<Tensor> visible_;
};

std::vector<Tensor> standard_attention(Node& node, Program& program) {
  const std::int64_t heads = node.integer("kv_num_heads", 0);
  const Tensor queries = split_heads(node.input(0), node.integer("q_num_heads", 0));
  Attention attention(node, program, queries, split_heads(node.input(1), heads),
                      split_heads(node.input(2), heads));
  if (node.has_input(4)) attention.prepend(node.input(4), node.input(5));
  if (const auto given = node.optional_input(3)) {
    const bool is_flags = given->dtype() == DType::boolean;
    const Tensor mask =
        extend_to(*given, given->rank() - 1, extent_of(attention.keys, 2), is_flags ? 0 : -HUGE_VAL);
    if (is_flags) {
      attention.keep_only(mask);
    } else {
      attention.add_bias(mask);
    }
  }
  // The queries are the last of the keys that count, if there is a cache of either kind.
  Operand first = node.has_input(4) ? Operand(length_of(node.input(4), 2)) : Operand(0);
  if (node.has_input(6)) {
    attention.keep_only(attention.within(node.input(6)));
    first = sub(program, on_axis(as_type(program, node.input(6), DType::int64), 0, 4), length_of(queries, 2));
  }
  if (node.flag("is_causal")) attention.hide_future(first);
  const std::int64_t left = node.integer("left_window_size", -1);
  const std::int64_t right = node.integer("right_window_size", -1);
  if (left >= 0) attention.keep_only(less_equal(program, attention.distances_back(first), left));
  if (right >= 0) attention.keep_only(less_equal(program, -right, attention.distances_back(first)));
  node.ignore("softmax_precision");  // it is at least float32

  const std::int64_t shown = node.integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown > 3) fail("qk_matmul_output_mode must be from 0 to 3, not {}", shown);
  // The standard first had the cap last, and then corrected that. An early node that asks for the scores
  // between the two steps, or after them, numbers them in the first order.
  attention.caps_last = node.opset() < 25 && (shown == 1 || shown == 2);
  Tensor y = attention.result(node.real("softcap", 0));
  if (node.has_input(3) || node.has_input(6) || left >= 0) {
    y = attention.without_blind_rows(y);
    if (node.is_wanted(3)) attention.scores[3] = attention.without_blind_rows(attention.scores[3]);
  }
  return {node.input(0).rank() == 3 ? merge_heads(y) : y, attention.keys, attention.values,
          as_type(program, attention.scores.at(shown), y.dtype())};
}

/// Turns pairs of the leading features of x [batch, heads, length, depth]. `cosines` and `sines` are [batch,
/// length, pairs].
Tensor rotate(Program& program, const Tensor& x, const Tensor& cosines, const Tensor& sines,
              bool interleaved) {
  expect_rank("the cosines, once looked up,", cosines, 3);
  const std::int64_t pairs = cosines.dim(2);
  if (sines.shape() != cosines.shape() || 2 * pairs > x.dim(3))
    fail("the cosines {} and sines {} do not suit the heads {}", cosines.shape(), sines.shape(), x.shape());
  const auto angles = [&](const Tensor& t) {
    return widen(program, t).reshape(splice(t.shape(), 1, 1, {1}));
  };
  std::array aligned = {widen(program, x), angles(cosines), angles(sines)};
  graph::unify_all(aligned, 1);
  const Tensor& wide = aligned[0];
  const Shape half = splice(wide.shape(), 3, 4, {pairs});
  const Tensor cos = aligned[1].broadcast_to(half);
  const Tensor sin = aligned[2].broadcast_to(half);
  const int axis = interleaved ? 4 : 3;
  const Tensor parts = move_axis(wide.slice(3, 0, 2 * pairs).reshape(splice(half, axis, axis, {2})), axis, 0);
  const Shape part = splice(half, axis, axis, {1});
  const Tensor real = sub(program, mul(program, cos, parts[0]), mul(program, sin, parts[1])).reshape(part);
  const Tensor imaginary =
      add(program, mul(program, sin, parts[0]), mul(program, cos, parts[1])).reshape(part);
  Tensor y = concat({real, imaginary}, axis).reshape(splice(half, 3, 4, {2 * pairs}));
  if (2 * pairs < x.dim(3)) y = concat({y, wide.slice(3, 2 * pairs, x.dim(3))}, 3);
  return as_type(program, y, x.dtype());
}

/// `tables` is the input that holds the cosines, and the next one holds the sines.
Tensor embed_rotary(Node& node, Program& program, const Tensor& x, std::size_t tables,
                    const std::optional<Tensor>& positions) {
  const std::int64_t given = node.integer("rotary_embedding_dim", 0);
  const auto look_up = [&](const Tensor& table) {
    const Tensor used = table.slice(-1, 0, (given > 0 ? given : x.dim(3)) / 2);
    return positions ? gather(program, used, *positions) : used;
  };
  const Tensor y = rotate(program, x, look_up(node.input(tables)), look_up(node.input(tables + 1)),
                          node.flag("interleaved"));
  return node.input(0).rank() == 3 ? merge_heads(y) : y;
}

Tensor standard_rotary(Node& node, Program& program) {
  return embed_rotary(node, program, split_heads(node.input(0), node.integer("num_heads", 0)), 1,
                      node.optional_input(3));
}

// ---- ONNX Runtime's own operators, which its optimiser and its exporters of language models write.

Tensor microsoft_rotary(Node& node, Program& program) {
  if (node.real("scale", 1) != 1 || node.flag("is_packed_batching"))
    fail("scale and is_packed_batching are not supported");
  const std::int64_t heads = node.integer("num_heads", 0);
  const std::int64_t depth = std::max<std::int64_t>(2 * node.input(2).dim(-1), 1);
  const Tensor x = split_heads(node.input(0), heads > 0 ? heads : node.input(0).dim(-1) / depth);
  Tensor positions = node.input(1);
  if (positions.size() == 1)
    positions = add(program, positions.reshape({1, 1}), positions_along(program, x, 2));
  return embed_rotary(node, program, x, 2, positions);
}

/// `mask` holds a length for each batch entry, or a flag for each key, or one for each query and key.
Tensor attend_padded(Node& node, Program& program, Attention& attention, const std::optional<Tensor>& mask,
                     const std::optional<Tensor>& bias, const Extent& past) {
  const float penalty = node.real("mask_filter_value", -10000);
  if (mask) {
    if (mask->rank() < 1 || mask->rank() > 3) fail("a mask of shape {} is not supported", mask->shape());
    const Tensor visible =
        mask->rank() == 1
            ? attention.within(*mask)
            : less(program, 0, mask->reshape(splice(mask->shape(), 1, 1, Shape(4 - mask->rank(), 1))));
    attention.add_bias(where(program, visible, zero_like(node.graph(), attention.keys), penalty));
  }
  if (bias) attention.add_bias(*bias);
  if (node.flag("unidirectional")) attention.hide_future(graph::scalar_beside(attention.keys, past));
  return merge_heads(attention.result());
}

std::vector<Tensor> multi_head_attention(Node& node, Program& program) {
  expect_rank("the queries", node.input(0), 3);
  std::int64_t offset = 0;
  const auto read = [&](std::size_t index) {
    Tensor x = node.input(index);
    if (node.has_input(3) && x.rank() == 3) {
      x = add(program, x, node.input(3).slice(0, offset, offset + x.dim(2)));
      offset += x.dim(2);
    }
    return split_heads(x, node.get<std::int64_t>("num_heads"));
  };
  Attention attention{node, program, read(0), read(1), read(2)};
  if (node.has_input(6)) attention.prepend(node.input(6), node.input(7));
  const Tensor y = attend_padded(node, program, attention, node.optional_input(4), node.optional_input(5),
                                 node.has_input(6) ? extent_of(node.input(6), 2) : 0);
  return {y, attention.keys, attention.values};
}

/// Projects its input to queries, keys and values first.
std::vector<Tensor> projected_attention(Node& node, Program& program) {
  expect_rank("the input", node.input(0), 3);
  Tensor all = matmul(program, node.input(0), node.input(1));
  if (node.has_input(2)) all = add(program, all, node.input(2));
  const Shape widths = node.find<Shape>("qkv_hidden_sizes").value_or(Shape(3, all.dim(-1) / 3));
  if (widths.size() != 3) fail("qkv_hidden_sizes must be 3 numbers, not {}", widths);
  std::vector<Tensor> parts = cut(all, all.rank() - 1, widths);
  for (Tensor& part : parts) part = split_heads(part, node.get<std::int64_t>("num_heads"));
  Attention attention(node, program, parts[0], parts[1], parts[2]);
  if (node.has_input(4)) attention.prepend(node.input(4)[0], node.input(4)[1]);
  const Tensor y = attend_padded(node, program, attention, node.optional_input(3), node.optional_input(5),
                                 extent_of(attention.keys, 2) - extent_of(parts[1], 2));
  if (!node.is_wanted(1)) return {y};
  return {y,
          concat({attention.keys, attention.values}, 0).reshape(splice(attention.keys.shape(), 0, 0, {2}))};
}

/// Each batch entry has its own number of past keys, at the front of a cache that may be longer.
std::vector<Tensor> group_query_attention(Node& node, Program& program) {
  const auto heads = node.get<std::int64_t>("num_heads");
  const auto shared = node.get<std::int64_t>("kv_num_heads");
  if (heads < 1 || shared < 1) fail("num_heads and kv_num_heads must be at least 1");
  std::vector<Tensor> parts =
      node.has_input(1) ? std::vector{split_heads(node.input(0), heads), split_heads(node.input(1), shared),
                                      split_heads(node.input(2), shared)}
                        : cut(split_heads(node.input(0), element_count({heads}) + element_count({2, shared})),
                              1, {heads, shared, shared});
  const Extent length = extent_of(parts[0], 2);
  const Extents given_total = node.extents(6);
  if (given_total.size() != 1)
    fail("the total length must be a scalar, but its shape is {}", node.input(6).shape());
  const Extent& total = given_total[0];
  const Tensor lasts = as_type(program, node.input(5), DType::int64).reshape({parts[0].dim(0)});
  const bool is_first = graph::expect_at_most(total, length);
  const Tensor pasts = is_first ? filled(node.graph(), DType::int64, lasts.shape(), 0)
                                : sub(program, lasts, graph::scalar_beside(lasts, length - 1));

  const bool interleaved = node.flag("rotary_interleaved");
  if (node.flag("do_rotary")) {
    const Tensor positions = add(program, on_axis(pasts, 0, 2), positions_along(program, parts[0], 2));
    const Tensor cosines = gather(program, node.input(7), positions);
    const Tensor sines = gather(program, node.input(8), positions);
    for (Tensor& part : std::span(parts).first(2)) part = rotate(program, part, cosines, sines, interleaved);
  }
  const auto cached = [&](std::size_t index, const Tensor& fresh) {
    if (is_first && (!node.has_input(index) || node.input(index).size() == 0)) return fresh;
    const Tensor past = node.has_input(index) ? split_heads(node.input(index), shared) : fresh.slice(2, 0, 0);
    return scatter_runs(node.graph(), program, extend_to(past, 2, total, 0), fresh, 2, pasts);
  };
  const Tensor keys = cached(3, parts[1]);
  const Tensor values = cached(4, parts[2]);
  const Extent used = least(extent_of(keys, 2), greatest(total, length));
  Attention attention(node, program, parts[0], graph::slice(program, keys, 2, 0, used),
                      graph::slice(program, values, 2, 0, used));
  const Tensor first = on_axis(pasts, 0, 4);
  attention.hide_future(first);
  attention.keep_only(attention.within(add(program, lasts, 1)));
  if (const std::int64_t window = node.integer("local_window_size", -1); window > 0)
    attention.keep_only(less(program, attention.distances_back(first), window));
  if (node.integer("smooth_softmax", 0) == 1) fail("smooth_softmax is not supported");
  return {merge_heads(attention.result(node.real("softcap", 0))), keys, values};
}

}  // namespace

Operators attention_operators() {
  return all_open({
      {"Attention", standard_attention},
      {"RotaryEmbedding", standard_rotary},
      {"com.microsoft.Attention", projected_attention},
      {"com.microsoft.GroupQueryAttention", group_query_attention, kOpen, {6}},
      {"com.microsoft.MultiHeadAttention", multi_head_attention},
      {"com.microsoft.RotaryEmbedding", microsoft_rotary},
  });
}

}  // namespace plait::nn::onnx
