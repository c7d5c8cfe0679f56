// Decodes an LDPC code over a noisy channel by sum-product, and prints its error-rate curve.
// usage: example_ldpc [CODE.alist|CODE.qc [EB/N0 in dB...]]
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <numeric>
#include <plait/decoder.hpp>
#include <random>
#include <string>
#include <vector>

namespace {

namespace bp = plait::bp;

constexpr std::int64_t kFramesAtOnce = 256;
// A point of the curve ends with enough failures for a 10% standard error, or with this many frames.
constexpr std::int64_t kFailures = 100;
constexpr std::int64_t kMostFrames = 40 * kFramesAtOnce;

/// Gallager's construction: three layers of checks, each of which deals all the bits into sixes.
bp::ParityChecks random_code(std::int64_t bits, std::mt19937& random) {
  bp::ParityChecks code{.bits = bits};
  std::vector<std::int64_t> order(bits);
  std::iota(order.begin(), order.end(), 0);
  for (int layer = 0; layer < 3; ++layer) {
    std::ranges::shuffle(order, random);
    for (auto first = order.begin(); first != order.end(); first += 6)
      code.checks.emplace_back(first, first + 6);
  }
  return code;
}

/// The code is linear, so the word of zeros, sent as +1, stands for all. Returns the LLRs of some frames.
plait::Array receive(std::int64_t bits, float variance, std::mt19937& random) {
  std::normal_distribution<float> channel(1, std::sqrt(variance));
  plait::Array llr = plait::Array::uninitialized(plait::DType::float32, {kFramesAtOnce, bits});
  for (float& each : llr.mutable_values<float>()) each = 2 * channel(random) / variance;
  return llr;
}

void print_curve(const bp::ParityChecks& code, const std::vector<double>& decibels, std::mt19937& random) {
  const std::int64_t bits = code.bits;
  const std::int64_t data_bits = bits - std::ssize(code.checks);  // they come first; errors are counted there
  if (data_bits <= 0) throw plait::InputError("the code must have more bits than checks");
  const bp::Decoder decoder(code, {.rule = bp::Rule::sum_product, .max_iter = 50});

  std::puts("Eb/N0 (dB)  frames  failed  frame error rate  bit error rate  mean iterations");
  for (const double ratio : decibels) {
    const double variance =
        static_cast<double>(bits) / (2 * static_cast<double>(data_bits) * std::pow(10, ratio / 10));
    double frames = 0;
    double failures = 0;
    double wrong_bits = 0;
    double iterations = 0;
    while (failures < kFailures && frames < kMostFrames) {
      const bp::Decoded decoded = decoder.decode(receive(bits, static_cast<float>(variance), random));
      for (std::int64_t frame = 0; frame < kFramesAtOnce; ++frame) {
        const auto data = decoded.bits.values<std::uint8_t>().subspan(frame * bits, data_bits);
        const auto wrong = static_cast<double>(std::ranges::count(data, 1));
        frames += 1;
        failures += std::min(wrong, 1.0);
        wrong_bits += wrong;
        iterations += static_cast<double>(decoded.iterations.values<std::int64_t>()[frame]);
      }
    }
    std::printf("%10.2f  %6.0f  %6.0f  %16.2e  %14.2e  %15.1f\n", ratio, frames, failures, failures / frames,
                wrong_bits / frames / static_cast<double>(data_bits), iterations / frames);
  }
}

}  // namespace

int main(int argc, char** argv) {
  try {
    std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the curve should repeat
    std::vector<double> decibels;
    for (int i = 2; i < argc; ++i) decibels.push_back(std::stod(argv[i]));
    if (decibels.empty()) decibels = {0, 0.5, 1, 1.5, 2, 2.5};
    print_curve(argc > 1 ? bp::read_parity_checks(argv[1]) : random_code(576, random), decibels, random);
    return 0;
  } catch (const std::invalid_argument&) {
    std::fputs("usage: example_ldpc [CODE.alist|CODE.qc [EB/N0 in dB...]]\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
  }
  return 1;
}
