// popnn's normalisations. That of groups is that of a batch of one, with a channel for each group of each
// case.
#include "libraries.hpp"
#include "popnn/BatchNorm.hpp"
#include "popnn/GroupNorm.hpp"

namespace popnn {
namespace {

using TensorPair = std::pair<Tensor, Tensor>;

class Grouping {
 public:
  Grouping(const Tensor& acts, std::size_t groups, const OptionFlags& options)
      : shape_(acts.shape()), is_strided_(is_set(options, "groupNormStridedChannelGrouping", true)) {
    if (groups == 0 || acts.dim(1) % groups != 0)
      fail<poplibs_error>(acts.dim(1), " channels do not divide into ", groups, " groups");
    const std::size_t each = acts.dim(1) / groups;
    parted_ = is_strided_ ? acts.reshapePartial(1, 2, {each, groups}).dimRoll(2, 1)
                          : acts.reshapePartial(1, 2, {groups, each});
  }

  Tensor as_batch() const { return parted_.flatten(0, 2).expand({0}); }

  Tensor from_batch(const Tensor& batch) const {
    const Tensor parted = batch.reshape(parted_.shape());
    return (is_strided_ ? parted.dimRoll(2, 1) : parted).reshape(shape_);
  }

 private:
  Extents shape_;
  bool is_strided_;
  Tensor parted_;  ///< [batch, groups, channels in a group, field...]
};

}  // namespace

TensorPair bn::batchNormStatistics(Graph& graph, const Tensor& acts, float eps, Sequence& prog,
                                   bool unbiasedVarEstimate, bool /*stableAlgo*/,
                                   const Type& /*partialsType*/, const DebugContext&, const OptionFlags&) {
  const plait::Axes axes = all_but_channels(acts);
  const Tensor x = widen(prog, acts);
  const Tensor mean = op::reduce(prog, plait::Reduction::mean, x, axes, false);
  const Tensor centred = op::sub(prog, x, by_channel(mean, x));
  const std::size_t count = acts.numElements() / std::max<std::size_t>(acts.dim(1), 1);
  const std::size_t divisor = unbiasedVarEstimate && count > 1 ? count - 1 : count;
  const Tensor variance = op::div(prog, sum(prog, op::mul(prog, centred, centred), axes), divisor);
  const Tensor inverse = op::div(prog, 1, op::sqrt(prog, op::add(prog, variance, eps)));
  return {result_as(graph, prog, mean, acts.elementType()),
          result_as(graph, prog, inverse, acts.elementType())};
}

Tensor bn::batchNormWhiten(Graph& graph, const Tensor& acts, const Tensor& mean, const Tensor& invStdDev,
                           Sequence& prog, const DebugContext&, const OptionFlags&) {
  const Tensor centred = op::sub(prog, acts, by_channel(mean, acts));
  return mapped(graph, op::mul(prog, centred, by_channel(invStdDev, acts)), acts.elementType());
}

Tensor bn::batchNormalise(Graph& graph, const Tensor& acts, const Tensor& multiplicand, const Tensor& addend,
                          Sequence& prog, const DebugContext&, const OptionFlags&) {
  const Tensor product = op::mul(prog, acts, by_channel(multiplicand, acts));
  return mapped(graph, op::add(prog, product, by_channel(addend, acts)), acts.elementType());
}

TensorPair bn::batchNormalise(Graph& graph, const Tensor& acts, const Tensor& gamma, const Tensor& beta,
                              const Tensor& mean, const Tensor& invStdDev, Sequence& prog,
                              const DebugContext&, const OptionFlags&) {
  const Tensor whitened = batchNormWhiten(graph, acts, mean, invStdDev, prog);
  return {batchNormalise(graph, whitened, gamma, beta, prog), whitened};
}

TensorPair gn::groupNormStatistics(Graph& graph, const Tensor& acts, float eps, Sequence& prog,
                                   unsigned numGroups, bool unbiasedVarEstimate, bool /*stableAlgo*/,
                                   const Type& /*partialsType*/, const DebugContext&,
                                   const OptionFlags& options) {
  return bn::batchNormStatistics(graph, Grouping(acts, numGroups, options).as_batch(), eps, prog,
                                 unbiasedVarEstimate);
}

Tensor gn::groupNormWhiten(Graph& graph, const Tensor& acts, const Tensor& mean, const Tensor& invStdDev,
                           Sequence& prog, const DebugContext&, const OptionFlags& options) {
  const Grouping grouping(acts, mean.numElements() / std::max<std::size_t>(acts.dim(0), 1), options);
  const Tensor whitened = bn::batchNormWhiten(graph, grouping.as_batch(), mean, invStdDev, prog);
  return result_as(graph, prog, grouping.from_batch(whitened), acts.elementType());
}

TensorPair gn::groupNormalise(Graph& graph, const Tensor& acts, const Tensor& gamma, const Tensor& beta,
                              const Tensor& mean, const Tensor& invStdDev, Sequence& prog,
                              const DebugContext&, const OptionFlags& options) {
  const Tensor whitened = groupNormWhiten(graph, acts, mean, invStdDev, prog, {}, options);
  return {bn::batchNormalise(graph, whitened, gamma, beta, prog), whitened};
}

}  // namespace popnn
