#include "base/fail.hpp"
#include "bp/ldpc/options.hpp"
#include "formats/factor_graphs/factor_graph_file.hpp"
#include "graph/front_end.hpp"
#include "graph/plan_cache.hpp"
#include "ops/ldpc/decode.hpp"

namespace plait::bp {
namespace {

/// Whether checks commonly share several bits, as those of a quantum circuit do. It looks at a sample.
bool is_full_of_short_cycles(const ParityChecks& code, const ops::TannerGraph& graph) {
  constexpr std::int32_t kSample = 16;
  std::vector<std::int32_t> met_by(graph.check_count(), -1);
  std::int64_t edges = 0;
  std::int64_t repeats = 0;
  for (std::int32_t check = 0; check < graph.check_count(); check += graph.check_count() / kSample + 1) {
    edges += std::ssize(code.checks[check]);
    for (const std::int64_t bit : code.checks[check]) {
      for (const std::int32_t other : graph.rows_of(static_cast<std::int32_t>(bit)))
        repeats += other != check && std::exchange(met_by[other], check) == check ? 1 : 0;
    }
  }
  return 2 * repeats > edges;
}

/// Min-sum overrates each message, and a bit adds up the excess of all its checks. This rule is near the best
/// scale for the codes of Wi-Fi, DVB-S2 and 5G (7/8), of 10GBASE-T (3/4) and of finite geometries.
///
/// Short cycles make it settle on some words that are not the likeliest. A lower scale leaves those frames to
/// ordered statistics, which saves up to a tenth of a surface code's logical errors.
double default_scale(const ParityChecks& code, const ops::TannerGraph& graph, bool has_osd) {
  const double most = has_osd && is_full_of_short_cycles(code, graph) ? 0.7 : 0.875;
  return std::min(most, 1.8 / std::sqrt(std::max(graph.median_bit_degree, 1)));
}

std::shared_ptr<const ops::Decode> decoding_op(const ParityChecks& code, const DecoderSettings& settings) {
  check_ranges(settings);
  const bool is_min_sum = settings.rule == Rule::min_sum;
  if (settings.scale && !is_min_sum) fail("only the rule min_sum has a scale");
  if (settings.scale && !(*settings.scale > 0 && *settings.scale <= 1))
    fail("scale must be above 0 and at most 1, not {}", *settings.scale);
  const auto graph = std::make_shared<const ops::TannerGraph>(code.bits, code.checks);
  const double scale = settings.scale ? *settings.scale : default_scale(code, *graph, settings.osd);
  return std::make_shared<const ops::Decode>(
      graph,
      ops::Decode::Settings{.is_min_sum = is_min_sum,
                            .scale = is_min_sum ? static_cast<float>(scale) : 1,
                            .max_iter = settings.max_iter,
                            .osd_order = settings.osd ? std::optional(settings.osd_order) : std::nullopt,
                            .gives_posteriors = settings.posteriors});
}

void check_rows(const char* name, const Shape& shape, std::int64_t size, const char* each) {
  if ((shape.size() == 1 || shape.size() == 2) && shape.back() == size) return;
  fail("{} must have the shape [frames, {}] or [{}], with a number for each {} of the code, not {}", name,
       size, size, each, shape);
}

/// Anything but 0 and 1 becomes 2, which the op refuses.
Tensor as_parities(Program& program, const Tensor& syndrome) {
  if (syndrome.dtype() == DType::uint8 || syndrome.dtype() == DType::boolean) return syndrome;
  const auto is = [&](int number) { return cast(program, equal(program, syndrome, number), DType::uint8); };
  return sub(program, sub(program, 2, mul(program, is(0), 2)), is(1));
}

}  // namespace

ParityChecks read_parity_checks(const std::filesystem::path& file) {
  const FactorList factors = formats::read_factor_graph(file).factors;
  ParityChecks code{.bits = factors.variable_count()};
  factors.for_each_factor([&](std::int32_t /*number*/, const Factor& factor) {
    if (factor.kind != FactorKind::parity)
      fail("{}: this is a factor graph, but no parity-check matrix; give alist or .qc", file.string());
    code.checks.emplace_back(factor.scope.begin(), factor.scope.end());
  });
  return code;
}

struct Decoder::Impl {
  Impl(std::shared_ptr<const ops::Decode> decoding, const Options& given)
      : op(std::move(decoding)), options(given), plans({.max_memory = given.max_memory}) {
    graph::check_options(options);
  }

  std::shared_ptr<const ops::Decode> op;
  Options options;
  graph::PlanCache plans;
};

Decoder::Decoder(const ParityChecks& code, const DecoderSettings& settings, const Options& options)
    : impl_(std::make_shared<Impl>(decoding_op(code, settings), options)) {}

std::int64_t Decoder::bit_count() const { return impl_->op->graph()->bit_count(); }
std::int64_t Decoder::check_count() const { return impl_->op->graph()->check_count(); }

NamedTensors Decoder::append(Program& program, const Tensor& llr,
                             const std::optional<Tensor>& syndrome) const {
  check_rows("llr", llr.shape(), bit_count(), "bit");
  if (llr.dtype() == DType::boolean || (llr.dtype() >= DType::uint8 && llr.dtype() <= DType::uint64))
    fail("llr must be signed numbers, not {}; for received bits y, give 1 - 2 y as floats", llr.dtype());
  std::int64_t frames = llr.rank() == 2 ? llr.dim(0) : 1;
  if (syndrome) {
    check_rows("syndrome", syndrome->shape(), check_count(), "check");
    if (syndrome->rank() == 2 && llr.rank() == 2 && syndrome->dim(0) != frames)
      fail("there are LLRs for {} frames, but syndromes for {}", frames, syndrome->dim(0));
    if (syndrome->rank() == 2) frames = syndrome->dim(0);
  }

  const Tensor floats = llr.dtype() == DType::float64 ? llr : graph::as_type(program, llr, DType::float32);
  std::vector<Tensor> operands = {floats.broadcast_to({frames, bit_count()})};
  if (syndrome) operands.push_back(as_parities(program, *syndrome).broadcast_to({frames, check_count()}));
  const std::vector<Tensor> results = graph::apply_all(program, impl_->op, operands);
  NamedTensors named = {{"bits", results[ops::Decode::kBits]},
                        {"satisfied", results[ops::Decode::kSatisfied]},
                        {"iterations", results[ops::Decode::kIterations]}};
  if (impl_->op->settings().gives_posteriors) named.emplace("posteriors", results[ops::Decode::kPosteriors]);
  return named;
}

Decoded Decoder::decode(const Array& llr, const std::optional<Array>& syndrome) const {
  NamedArrays inputs = {{"llr", llr}};
  std::vector<ir::Type> types = {{llr.dtype(), llr.shape()}};
  if (syndrome) {
    inputs.emplace("syndrome", *syndrome);
    types.push_back({syndrome->dtype(), syndrome->shape()});
  }
  const auto entry = impl_->plans.get(types, [&] {
    Graph graph;
    Program program;
    const auto input = [&](const char* name, const Array& array) {
      return graph.input(name, array.dtype(), array.shape());
    };
    for (const auto& [name, tensor] :
         append(program, input("llr", llr),
                syndrome ? std::optional(input("syndrome", *syndrome)) : std::nullopt))
      graph.output(name, tensor);
    return impl_->plans.compile(graph, program, impl_->options);
  });
  const NamedArrays outputs = impl_->plans.evaluate(*entry, inputs);
  Decoded decoded{outputs.at("bits"), outputs.at("satisfied"), outputs.at("iterations")};
  if (impl_->op->settings().gives_posteriors) decoded.posteriors = outputs.at("posteriors");
  return decoded;
}

}  // namespace plait::bp
