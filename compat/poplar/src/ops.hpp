// What popops, poplin and popnn share: Plait's ops on Poplar's tensors, and the steps that many of them take.
#pragma once

#include "poputil/Broadcast.hpp"
#include "poputil/TileMapping.hpp"
#include "state.hpp"

namespace poplar::detail {

using poputil::poplibs_error;
using program::Sequence;
using Extents = std::vector<std::size_t>;

/// Adds an op's step to `prog`, and returns its result.
Tensor add_op(Sequence& prog, const Handle<Step>& step);

/// One of Plait's ops, as a Call that adds it to a Sequence.
template <class... Parameters>
class Op {
 public:
  Op(const char* name, plait::Tensor (*function)(plait::Program&, Parameters...)) noexcept
      : call_(name, [function](Parameters... arguments) {
          plait::Program program;
          const plait::Tensor result =
              refusing_as<poplibs_error>([&] { return function(program, arguments...); });
          return step_of(program, result);
        }) {}

  Tensor operator()(Sequence& prog, const Given<Parameters>&... arguments) const {
    return add_op(prog, call_(arguments...));
  }

 private:
  Call<std::function<Step(Parameters...)>> call_;
};

namespace op {

inline const Op abs("op.abs", &plait::abs);
inline const Op asin("op.asin", &plait::asin);
inline const Op ceil("op.ceil", &plait::ceil);
inline const Op cos("op.cos", &plait::cos);
inline const Op erf("op.erf", &plait::erf);
inline const Op exp("op.exp", &plait::exp);
inline const Op expm1("op.expm1", &plait::expm1);
inline const Op floor("op.floor", &plait::floor);
inline const Op log("op.log", &plait::log);
inline const Op log1p("op.log1p", &plait::log1p);
inline const Op logical_not("op.logical_not", &plait::logical_not);
inline const Op neg("op.neg", &plait::neg);
inline const Op relu("op.relu", &plait::relu);
inline const Op round("op.round", &plait::round);
inline const Op sigmoid("op.sigmoid", &plait::sigmoid);
inline const Op sin("op.sin", &plait::sin);
inline const Op sqrt("op.sqrt", &plait::sqrt);
inline const Op tan("op.tan", &plait::tan);
inline const Op tanh("op.tanh", &plait::tanh);

inline const Op add("op.add", &plait::add);
inline const Op atan2("op.atan2", &plait::atan2);
inline const Op bitwise_and("op.bitwise_and", &plait::bitwise_and);
inline const Op bitwise_or("op.bitwise_or", &plait::bitwise_or);
inline const Op bitwise_xor("op.bitwise_xor", &plait::bitwise_xor);
inline const Op div("op.div", &plait::div);
inline const Op equal("op.equal", &plait::equal);
inline const Op less("op.less", &plait::less);
inline const Op less_equal("op.less_equal", &plait::less_equal);
inline const Op logical_and("op.logical_and", &plait::logical_and);
inline const Op logical_or("op.logical_or", &plait::logical_or);
inline const Op maximum("op.maximum", &plait::maximum);
inline const Op minimum("op.minimum", &plait::minimum);
inline const Op mul("op.mul", &plait::mul);
inline const Op pow("op.pow", &plait::pow);
inline const Op rem("op.rem", &plait::rem);
inline const Op shift_left("op.shift_left", &plait::shift_left);
inline const Op shift_right("op.shift_right", &plait::shift_right);
inline const Op sub("op.sub", &plait::sub);

inline const Op argmax("op.argmax", &plait::argmax);
inline const Op argmin("op.argmin", &plait::argmin);
inline const Op argsort("op.argsort", &plait::argsort);
inline const Op average_pool("op.average_pool", &plait::average_pool);
inline const Op cast("op.cast", &plait::cast);
inline const Op clamp("op.clamp", &plait::clamp);
inline const Op conv("op.conv", &plait::conv);
inline const Op gather("op.gather", &plait::gather);
inline const Op matmul("op.matmul", &plait::matmul);
inline const Op max_pool("op.max_pool", &plait::max_pool);
inline const Op pad("op.pad", &plait::pad);
inline const Op reduce("op.reduce", &plait::reduce);
inline const Op scatter("op.scatter", &plait::scatter);
inline const Op softmax("op.softmax", &plait::softmax);
inline const Op take_along_axis("op.take_along_axis", &plait::take_along_axis);
inline const Op where("op.where", &plait::where);

}  // namespace op

/// Poplar's ops map their results, and programs go on to read and clone those mappings.
Tensor mapped(Graph& graph, const Tensor& result, const Type& type);
/// `value` as a mapped result of that type, which shares its elements with nothing.
Tensor result_as(Graph& graph, Sequence& prog, const Tensor& value, const Type& type);
Tensor new_mapped(Graph& graph, const Type& type, const Extents& shape, const DebugContext& debugContext);

/// Copies `value`, which has the type of `into`, and its size or a shape that broadcasts to it.
void assign(Sequence& prog, Tensor value, const Tensor& into);
/// Likewise, and converts it.
void store(Sequence& prog, const Tensor& value, const Tensor& into);
/// Makes the steps of `ops` part of a compute set.
void add_ops(const ComputeSet& set, const Sequence& ops);

/// A scalar on the first tile.
Tensor scalar(Graph& graph, const Type& type, long double number);
/// The LONGLONG vector 0, 1, ... `count` - 1.
Tensor counting(Graph& graph, std::size_t count);

/// HALF as FLOAT, and any other type as it is.
Tensor widen(Sequence& prog, const Tensor& x);
/// `x` times a number or a tensor of one element, with HALF widened.
Tensor scaled(Sequence& prog, const Tensor& x, const TensorOrNumber& scale);
Tensor sum(Sequence& prog, const Tensor& x, const plait::Axes& axes, bool keep_dims = false);
/// Whether each column of a matrix with a row for each of `labels` is that row's label.
Tensor is_label(Graph& graph, Sequence& prog, const Tensor& labels, const Tensor& matrix);
/// A vector with an element for each channel of [batch, channels, field...], in a shape that broadcasts to
/// those.
Tensor by_channel(const Tensor& vector, const Tensor& activations);
/// All the axes of such activations but that of the channels.
plait::Axes all_but_channels(const Tensor& activations);

/// Adds zeros at the ends of a dimension, or with negative counts removes elements.
Tensor frame(Sequence& prog, const Tensor& x, unsigned dimension, std::int64_t lower, std::int64_t upper);
/// Puts `step` - 1 zeros between the elements of a dimension.
Tensor dilate(Sequence& prog, const Tensor& x, unsigned dimension, std::int64_t step);

/// Refuses a tensor of any other shape. The message calls it `name`.
void check_shape(const Tensor& x, const Extents& shape, const char* name);
Extents joined(Extents first, const Extents& rest);
bool is_set(const OptionFlags& options, const std::string& name, bool otherwise = false);

}  // namespace poplar::detail
