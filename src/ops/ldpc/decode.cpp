#include "ops/ldpc/decode.hpp"

#include "base/fail.hpp"
#include "base/interruption.hpp"

namespace plait::ops {
namespace {

/// The definition of decoding, for one frame at a time.
class FrameDecoder {
 public:
  FrameDecoder(const Decode& op, Carver& memory)
      : op_(&op),
        graph_(op.graph().get()),
        llr_(memory.take<double>(graph_->bit_count())),
        channel_(memory.take<float>(graph_->bit_count())),
        posteriors_(memory.take<float>(graph_->bit_count())),
        messages_(memory.take<float>(std::ssize(graph_->edges))),
        heard_(memory.take<float>(graph_->most_check_degree)),
        later_errors_(memory.take<double>(graph_->most_check_degree + 1)),
        syndrome_(memory.take<std::uint8_t>(graph_->check_count())),
        bits_(memory.take<std::uint8_t>(graph_->bit_count())) {
    if (op.settings().osd_order) osd_.emplace(*graph_, *op.settings().osd_order, memory);
  }

  void decode(std::int64_t frame, Views operands, Views results) {
    const std::int32_t bits = graph_->bit_count();
    for (std::int32_t bit = 0; bit < bits; ++bit) {
      llr_[bit] = operands[0].dtype == DType::float32 ? get<float>(operands[0], {frame, bit})
                                                      : get<double>(operands[0], {frame, bit});
    }
    for (std::int32_t row = 0; row < graph_->check_count(); ++row)
      syndrome_[row] = operands.size() > 1 ? get<std::uint8_t>(operands[1], {frame, row}) : 0;
    double factor = op_->to_floats(llr_, channel_);
    const std::optional<float> fixed_factor = quantise();
    is_fixed_ = fixed_factor.has_value();
    if (fixed_factor) {
      factor = *fixed_factor;
    } else {
      std::copy_n(channel_, bits, posteriors_);
    }
    std::fill_n(messages_, graph_->edges.size(), 0);

    std::int64_t iterations = 0;
    bool is_satisfied = decide();
    while (iterations < op_->settings().max_iter && (iterations == 0 || !is_satisfied)) {
      poll_interruption();
      for (const TannerGraph::Layer& layer : graph_->layers) {
        for (std::int32_t i = 0; i < layer.checks; ++i) update(layer, i);
      }
      ++iterations;
      is_satisfied = decide();
    }
    if (!is_satisfied && osd_) is_satisfied = osd_->decode(channel_, posteriors_, syndrome_, bits_);

    put<bool>(results[Decode::kSatisfied], {frame}, is_satisfied);
    put<std::int64_t>(results[Decode::kIterations], {frame}, iterations);
    for (std::int32_t bit = 0; bit < bits; ++bit) {
      put<std::uint8_t>(results[Decode::kBits], {frame, bit}, bits_[bit]);
      if (op_->settings().gives_posteriors)
        put<float>(results[Decode::kPosteriors], {frame, bit}, posteriors_[bit] * (1 / factor));
    }
  }

 private:
  /// If the frame suits fixed point, sets the posteriors to whole numbers, and returns their factor.
  std::optional<float> quantise() {
    if (!op_->fixed_point()) return std::nullopt;
    const Decode::FixedPoint& fixed = *op_->fixed_point();
    float peak = 0;
    for (const double llr : std::span(llr_, graph_->bit_count()))
      peak = std::max(peak, std::abs(static_cast<float>(llr)));
    if (peak < Decode::FixedPoint::kLeastPeak || peak > Decode::FixedPoint::kMostPeak) return std::nullopt;
    const float factor = static_cast<float>(fixed.most_llr - 1) / peak;
    std::int64_t coarse = 0;
    for (std::int32_t bit = 0; bit < graph_->bit_count(); ++bit) {
      const auto llr = static_cast<float>(llr_[bit]);
      posteriors_[bit] = llr == 0 ? 0 : std::trunc(llr * factor) + std::copysign(1.0F, llr);
      coarse += llr != 0 && std::abs(posteriors_[bit]) <= Decode::FixedPoint::kCoarse ? 1 : 0;
    }
    return coarse <= fixed.most_coarse ? std::optional(factor) : std::nullopt;
  }

  /// Sets the bits by their posteriors, and returns whether they meet the checks.
  bool decide() {
    for (std::int32_t bit = 0; bit < graph_->bit_count(); ++bit) bits_[bit] = posteriors_[bit] < 0 ? 1 : 0;
    for (const TannerGraph::Layer& layer : graph_->layers) {
      for (std::int32_t i = 0; i < layer.checks; ++i) {
        int parity = syndrome_[graph_->rows[layer.first_check + i]];
        for (std::int32_t k = 0; k < layer.degree; ++k)
          parity ^= bits_[graph_->edges[layer.first_edge + k * layer.checks + i]];
        if (parity != 0) return false;
      }
    }
    return true;
  }

  void update(const TannerGraph::Layer& layer, std::int32_t i) {
    const auto edge_of = [&](std::int32_t k) { return layer.first_edge + k * layer.checks + i; };
    bool is_odd = syndrome_[graph_->rows[layer.first_check + i]] != 0;
    float least = is_fixed_ ? static_cast<float>(op_->fixed_point()->most_message) : Decode::kMostMessage;
    float second = least;
    for (std::int32_t k = 0; k < layer.degree; ++k) {
      heard_[k] = posteriors_[graph_->edges[edge_of(k)]] - messages_[edge_of(k)];
      is_odd = is_odd != (heard_[k] < 0);
      second = std::min(second, std::max(least, std::abs(heard_[k])));
      least = std::min(least, std::abs(heard_[k]));
    }
    const bool is_min_sum = op_->settings().is_min_sum;
    later_errors_[layer.degree] = 0;
    for (std::int32_t k = layer.degree - 1; !is_min_sum && k >= 0; --k)
      later_errors_[k] = either(later_errors_[k + 1], error_of(heard_[k]));

    double earlier_error = 0;
    for (std::int32_t k = 0; k < layer.degree; ++k) {
      const bool is_least = std::abs(heard_[k]) == least;
      float size = is_least ? second : least;
      if (is_min_sum) {
        if (layer.degree > Decode::kMostExactDegree)
          size = scaled(is_least ? second : corrected(least, second));
      } else {
        const double error = either(earlier_error, later_errors_[k + 1]);
        const double exact = std::max(0.0, std::log((1 - error) / error));
        size = std::min(size, static_cast<float>(exact) + std::max(0.0F, size - Decode::kSure));
        earlier_error = either(earlier_error, error_of(heard_[k]));
      }
      messages_[edge_of(k)] = is_odd != (heard_[k] < 0) ? -size : size;
      posteriors_[graph_->edges[edge_of(k)]] = heard_[k] + messages_[edge_of(k)];
    }
  }

  float corrected(float least, float second) const {
    const float cut = Decode::kCloseness * std::max(0.0F, least + least - second);
    return least - (is_fixed_ ? std::floor(cut) : cut);
  }

  float scaled(float size) const {
    if (!is_fixed_) return size * op_->settings().scale;
    return size - static_cast<float>(static_cast<std::int32_t>(size) * op_->fixed_point()->discount >> 15);
  }

  /// The probability that the sign of `llr` is wrong.
  static double error_of(float llr) {
    return 1 / (1 + std::exp(double{std::min(std::abs(llr), Decode::kSure)}));
  }
  /// The probability of just one of two independent events.
  static double either(double p, double q) { return p + q * (1 - 2 * p); }

  const Decode* op_;
  const TannerGraph* graph_;
  double* llr_;
  float* channel_;
  /// A float holds any int16, so these serve for fixed point too.
  float* posteriors_;
  float* messages_;
  float* heard_;
  double* later_errors_;
  std::uint8_t* syndrome_;
  std::uint8_t* bits_;
  std::optional<OrderedStatistics> osd_;
  bool is_fixed_ = false;
};

}  // namespace

Decode::Decode(std::shared_ptr<const TannerGraph> graph, const Settings& settings)
    : graph_(std::move(graph)), settings_(settings) {
  // Messages that cannot grow to several times the largest LLR leave an error floor.
  constexpr std::int32_t kHeadroom = 4;
  // With fewer levels, most frames would be too coarse.
  constexpr std::int32_t kFewestLevels = 64;
  const std::int32_t most_message = INT16_MAX / (std::max(graph_->most_bit_degree, 1) + 1);
  if (!settings.is_min_sum || most_message / kHeadroom < kFewestLevels) return;
  // The messages of a repetition code are sums of many LLRs, which need more headroom.
  if (graph_->most_check_degree <= kMostExactDegree) return;
  fixed_point_ = {.most_message = static_cast<std::int16_t>(most_message),
                  .most_llr = static_cast<std::int16_t>(most_message / kHeadroom),
                  .discount = static_cast<std::int16_t>(std::min((1 - settings.scale) * 0x1p15F, 32767.0F)),
                  .most_coarse = graph_->check_count() / 8};
}

Fields Decode::fields() const {
  return {{"graph", *graph_},
          {"rule", settings_.is_min_sum ? "min_sum" : "sum_product"},
          {"scale", settings_.scale, 1},
          {"max_iter", settings_.max_iter},
          {"osd_order", settings_.osd_order.value_or(-1), -1},
          {"posteriors", settings_.gives_posteriors}};
}

std::vector<Type> Decode::infer(Types operands) const {
  expect_operands(name(), operands, operands.size() == 2 ? 2 : 1);
  expect_wide_float(name(), operands[0]);
  const Shape& shape = operands[0].shape;
  if (shape.size() != 2 || shape[1] != graph_->bit_count())
    fail("{} needs LLRs of [frames, {}], not {}", name(), graph_->bit_count(), shape);
  const Shape syndromes{shape[0], graph_->check_count()};
  if (operands.size() == 2 && operands[1] != Type{DType::uint8, syndromes} &&
      operands[1] != Type{DType::boolean, syndromes}) {
    fail("{} needs syndromes of uint8 or bool {}, not {} {}", name(), syndromes, operands[1].dtype,
         operands[1].shape);
  }
  Carver workspace;
  const FrameDecoder measured(*this, workspace);
  std::vector<Type> results = {{DType::uint8, shape},
                               {DType::boolean, {shape[0]}},
                               {DType::int64, {shape[0]}},
                               {DType::uint8, {static_cast<std::int64_t>(workspace.bytes())}}};
  if (settings_.gives_posteriors) results.push_back({DType::float32, shape});
  return results;
}

double Decode::flops(Types operands) const {
  // Frames mostly stop after a few iterations.
  constexpr std::int64_t kUsualIterations = 5;
  return (settings_.is_min_sum ? 12.0 : 60.0) * static_cast<double>(graph_->edges.size()) *
         static_cast<double>(operands[0].shape[0] * std::min(settings_.max_iter, kUsualIterations));
}

void Decode::refuse_llr(std::int64_t frame, std::int64_t bit) {
  fail("the LLR of bit {} in frame {} is NaN; give 0 for a bit of which nothing is known", bit, frame);
}

void Decode::refuse_syndrome(std::int64_t frame, std::int64_t check) {
  fail("the syndrome of check {} in frame {} is neither 0 nor 1; take it modulo 2", check, frame);
}

void Decode::check_values(Views operands) {
  for (std::int64_t frame = 0; frame < operands[0].layout->shape[0]; ++frame) {
    for (std::int64_t bit = 0; bit < operands[0].layout->shape[1]; ++bit) {
      if (operands[0].dtype == DType::float32 ? std::isnan(get<float>(operands[0], {frame, bit}))
                                              : std::isnan(get<double>(operands[0], {frame, bit})))
        refuse_llr(frame, bit);
    }
    for (std::int64_t check = 0; operands.size() > 1 && check < operands[1].layout->shape[1]; ++check) {
      if (get<std::uint8_t>(operands[1], {frame, check}) > 1) refuse_syndrome(frame, check);
    }
  }
}

void Decode::evaluate(Views operands, Views results) const {
  check_values(operands);
  Carver workspace(results[kWorkspace].data + results[kWorkspace].layout->offset);
  FrameDecoder decoder(*this, workspace);
  for (std::int64_t frame = 0; frame < operands[0].layout->shape[0]; ++frame)
    decoder.decode(frame, operands, results);
}

}  // namespace plait::ops
