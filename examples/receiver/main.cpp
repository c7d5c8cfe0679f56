// The receiver of receiver.py, in the notation of <plait/script.hpp>. It decodes the frames that `radio.py
// FOLDER` wrote. usage: example_receiver FOLDER
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <plait/decoder.hpp>
#include <plait/nn.hpp>
#include <plait/script.hpp>
#include <plait/sparse.hpp>
#include <sstream>
#include <string>
#include <vector>

namespace {

using plait::Array;
using plait::DType;
using plait::Script;
using plait::Value;
using plait::Variable;
namespace bp = plait::bp;
namespace sparse = plait::sparse;

// As in radio.py.
constexpr std::int64_t kCarriers = 144;
constexpr std::int64_t kBits = 4 * kCarriers;
constexpr std::int64_t kCheckBits = 6;
constexpr std::int64_t kReach = 2;
constexpr double kUnit = 0.31622776601683794;

constexpr int kRounds = 4;
constexpr double kCgTolerance = 1e-2;
constexpr int kBpIterations = 10;

std::string definition(const std::string& macro, double value) {
  std::ostringstream flag;
  flag.precision(17);
  flag << "-D" << macro << '=' << value;
  return flag.str();
}

void run_codelet(Script& script, const std::string& codelet, const plait::NamedTensors& fields) {
  const plait::ComputeSet set = script.graph().compute_set(codelet);
  const plait::VertexRef vertex = set.add(codelet);
  for (const auto& [field, tensor] : fields) vertex.connect(field, tensor.flatten());
  execute(script, set);
}

Value from_stream(Script& script, const std::string& stream, const plait::Shape& shape) {
  const Variable values(script, DType::float32, shape, stream);
  receive(script, stream, values);
  return values;
}

/// The pattern of H'H, in which a carrier meets those that reach a carrier that it does.
sparse::Matrix band(bool is_complex) {
  std::vector<std::int64_t> starts = {0};
  std::vector<std::int64_t> columns;
  for (std::int64_t row = 0; row < kCarriers; ++row) {
    for (std::int64_t column = 0; column < kCarriers; ++column) {
      if (std::abs(row - column) <= 2 * kReach) columns.push_back(column);
    }
    starts.push_back(std::ssize(columns));
  }
  const std::int64_t entries = starts.back();
  return sparse::Matrix(sparse::Csr{
      kCarriers, kCarriers, Array::from({kCarriers + 1}, starts), Array::from({entries}, columns),
      Array::zeros(DType::float32, is_complex ? plait::Shape{entries, 2} : plait::Shape{entries})});
}

/// Takes in a frame, and holds its normal equations. A symbol has two axes: its real and imaginary parts.
struct Channel {
  explicit Channel(Script& script)
      : noise(from_stream(script, "noise", {})),
        matched(script, DType::float32, {kCarriers, 2}, "matched"),
        gain(script, DType::float32, {kCarriers, 1}, "gain") {
    const sparse::Matrix pattern = band(false);
    const Variable gram_values(script, DType::float32, {pattern.n_nonzero_elements(), 2}, "gram");
    const Variable coupling_values(script, DType::float32, {pattern.n_nonzero_elements()}, "coupling");
    run_codelet(script, "Correlate",
                {{"channel", from_stream(script, "channel", {kCarriers, 2 * kReach + 1, 2})},
                 {"received", from_stream(script, "received", {kCarriers + 2 * kReach, 2})},
                 {"gram", gram_values},
                 {"coupling", coupling_values},
                 {"matched", matched},
                 {"gain", gain}});
    // The patterns are compiled once. The values are each frame's own.
    gram = sparse::as_operator(script.graph(), script, band(true), gram_values);
    coupling = sparse::as_operator(script.graph(), script, pattern, coupling_values);
  }

  Value noise;
  Variable matched;
  Variable gain;
  sparse::Operator gram;
  sparse::Operator coupling;
};

Value operator*(const sparse::Operator& matrix, const Value& x) { return x.with(matrix(x.program(), x)); }

/// What the receiver believes of the symbols before a round: at first, nothing.
struct Symbols {
  explicit Symbols(const Channel& channel)
      : mean(zeros_like(channel.matched)), variance(filled(channel.gain, 1)), unexplained(channel.matched) {}

  Variable mean;
  Variable variance;
  Variable unexplained;
};

struct Equalised {
  Value estimate;
  Value features;  ///< Nine for each axis, which tell how good its estimate is.
};

Equalised equalise(Script& script, const Channel& channel, const Symbols& prior) {
  // The least mean square error is at mean + step, where (H'H + noise / variance) step = H'(y - H mean).
  const Value load = channel.noise / prior.variance;
  const Value inverse = 1 / (channel.gain + load);
  const auto system = script.as_callback([&](const Value& x) { return channel.gram * x + load * x; });
  const auto jacobi = script.as_callback([&](const Value& r) { return inverse * r; });
  const Value step(script, sparse::append_solve(script.graph(), script, system, prior.unexplained,
                                                {.method = sparse::Method::cg, .rtol = kCgTolerance},
                                                {.preconditioner = jacobi})
                               .x);
  // Dividing by the share that the signal has in its own step takes the symbol's prior out again.
  const Value estimate = prior.mean + step / (channel.gain * inverse);

  // None may tell what the decoder believes of the symbol itself, which it would then hear twice.
  const Value interference = channel.coupling * inverse / channel.gain;
  const Value doubt = channel.coupling * prior.variance / (channel.gain * channel.gain);
  std::vector<Value> features = {abs(estimate),
                                 abs(abs(estimate) - 2 * kUnit),
                                 abs(estimate.flip(1)),
                                 log(channel.gain / channel.noise),
                                 log(channel.noise),
                                 interference,
                                 log(interference + 0.01),
                                 log(doubt + 0.001),
                                 prior.variance.mean()};
  for (Value& feature : features) feature = feature.broadcast_to({1, kCarriers, 2});
  return {estimate, concat(features, 0).reshape({std::ssize(features), -1}).transposed()};
}

/// The log odds of 0 for the two bits of each axis, if all interference were gone.
Value demap(const Channel& channel, const Value& estimate) {
  const Value sign = 2 * estimate - clamp(estimate, -2 * kUnit, 2 * kUnit);
  const Value level = 2 * kUnit - abs(estimate);
  const Value scale = channel.gain * (4 * kUnit) / channel.noise;
  return plait::concat({(scale * sign).reshape({-1, 1}), (scale * level).reshape({-1, 1})}, 1);
}

/// The next round needs true probabilities, which sum-product gives and min-sum does not.
bp::Decoder decoder_for(const Array& checks) {
  bp::ParityChecks code{.bits = kBits};
  const auto bits = checks.values<std::int64_t>();
  for (auto first = bits.begin(); bits.end() - first >= kCheckBits; first += kCheckBits)
    code.checks.emplace_back(first, first + kCheckBits);
  return bp::Decoder(code, {.rule = bp::Rule::sum_product, .max_iter = kBpIterations, .posteriors = true});
}

/// One run decodes one frame.
plait::Engine compile_receiver(const Array& checks) {
  plait::Graph graph;
  graph.add_codelets(CODELETS, {.flags = {definition("REACH", kReach), definition("UNIT", kUnit)}});
  const plait::nn::Model network(NETWORK);
  plait::Program frame;
  Script script(graph, frame);

  const Channel channel(script);
  Symbols prior(channel);
  plait::NamedTensors decoded;
  Variable rounds(script, DType::int32, {}, "rounds");
  rounds = 0;
  const auto attempt_fails = [&] {
    const auto [estimate, features] = equalise(script, channel, prior);
    const Value trust(script, network.append(graph, script, {{"features", features}}).at("trust"));
    decoded = decoder_for(checks).append(script, (demap(channel, estimate) * trust).flatten());
    rounds += 1;
    return !Value(script, decoded.at("satisfied")) && rounds < kRounds;
  };
  script.repeat_while(attempt_fails, [&] {
    const Value ones = sigmoid(-Value(script, decoded.at("posteriors")));
    run_codelet(script, "Remap", {{"ones", ones}, {"mean", prior.mean}, {"variance", prior.variance}});
    prior.unexplained = channel.matched - channel.gram * prior.mean;
  });
  send(script, decoded.at("bits"), "bits");
  send(script, rounds, "rounds");
  return {graph, frame};
}

/// A file that holds nothing but elements.
Array read_elements(const std::filesystem::path& path, DType dtype) {
  const auto count = static_cast<std::int64_t>(std::filesystem::file_size(path) / size_of(dtype));
  Array array = Array::uninitialized(dtype, {count});
  std::ifstream file(path, std::ios::binary);
  if (!file.read(static_cast<char*>(array.mutable_data()), static_cast<std::streamsize>(array.size_bytes())))
    throw plait::InputError("cannot read " + path.string());
  return array;
}

void decode_frames(const std::filesystem::path& folder) {
  const Array checks = read_elements(folder / "checks", DType::int64);
  const Array sent = read_elements(folder / "bits", DType::uint8);
  const std::int64_t frames = sent.size() / kBits;
  const Array decoded = Array::zeros(DType::uint8, {frames, kBits});
  const Array rounds = Array::zeros(DType::int32, {frames});
  plait::Engine engine = compile_receiver(checks);
  for (const char* stream : {"channel", "received", "noise"})
    engine.connect(stream, read_elements(folder / stream, DType::float32));
  engine.connect("bits", decoded);
  engine.connect("rounds", rounds);

  const auto start = std::chrono::steady_clock::now();
  for (std::int64_t frame = 0; frame < frames; ++frame) engine.run();
  const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;

  std::int64_t lost = 0;
  std::int64_t all_rounds = 0;
  for (std::int64_t frame = 0; frame < frames; ++frame) {
    const auto word = [&](const Array& bits) {
      return bits.values<std::uint8_t>().subspan(frame * kBits, kBits);
    };
    lost += std::ranges::equal(word(decoded), word(sent)) ? 0 : 1;
    all_rounds += rounds.values<std::int32_t>()[frame];
  }
  std::cout << "lost " << lost << " of " << frames << " frames, in " << all_rounds << " rounds and "
            << time.count() / static_cast<double>(frames) << " us a frame\n";
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw plait::InputError("usage: example_receiver FOLDER");
  decode_frames(argv[1]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
