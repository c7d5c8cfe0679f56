// Decodes an LDPC code over a noisy channel by belief propagation, and prints its error-rate curve.
// usage: example_ldpc [CODE.alist [EB/N0 in dB...]]
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <numeric>
#include <plait/bp.hpp>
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
bp::FactorGraph random_code(std::int64_t bits, std::mt19937& random) {
  bp::FactorGraph code;
  code.add_variables(bits, 2);
  std::vector<std::int64_t> order(bits);
  std::iota(order.begin(), order.end(), 0);
  for (int layer = 0; layer < 3; ++layer) {
    std::ranges::shuffle(order, random);
    code.add_parity_checks(plait::Array::from({bits / 6, 6}, order));
  }
  return code;
}

/// The code is linear, so the word of zeros, sent as +1, stands for all. Returns each state's log likelihood.
plait::Array receive(std::int64_t bits, float variance, std::mt19937& random) {
  std::normal_distribution<float> channel(1, std::sqrt(variance));
  plait::Array logs = plait::Array::zeros(plait::DType::float32, {bits, 2});
  for (std::int64_t bit = 0; bit < bits; ++bit)
    logs.mutable_values<float>()[2 * bit] = 2 * channel(random) / variance;
  return logs;
}

void print_curve(const bp::FactorGraph& code, const std::vector<double>& decibels, std::mt19937& random) {
  const std::int64_t bits = code.variable_count();
  const std::int64_t data_bits = bits - code.factor_count();  // they come first, and errors are counted there
  if (data_bits <= 0) throw plait::InputError("the code must have more bits than checks");
  const bp::Solver decoder(code, {.method = bp::Method::bp,
                                  .dtype = plait::DType::float32,
                                  .schedule = bp::Schedule::parallel,
                                  .tol = 1e-3,
                                  .max_iter = 100});

  std::puts("Eb/N0 (dB)  frames  failed  frame error rate  bit error rate  mean iterations");
  for (const double ratio : decibels) {
    const double variance =
        static_cast<double>(bits) / (2 * static_cast<double>(data_bits) * std::pow(10, ratio / 10));
    double frames = 0;
    double failures = 0;
    double wrong_bits = 0;
    double iterations = 0;
    while (failures < kFailures && frames < kMostFrames) {
      std::vector<bp::Query> batch(kFramesAtOnce);
      for (bp::Query& frame : batch) frame.unaries = receive(bits, static_cast<float>(variance), random);
      for (const bp::Result& result : decoder.run_batch(batch)) {
        const auto marginals = result.marginals->values<float>();
        double wrong = 0;
        for (std::int64_t bit = 0; bit < data_bits; ++bit) wrong += marginals[2 * bit] > 0.5F ? 0 : 1;
        frames += 1;
        failures += std::min(wrong, 1.0);
        wrong_bits += wrong;
        iterations += static_cast<double>(result.iterations);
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
    print_curve(argc > 1 ? bp::FactorGraph(argv[1]) : random_code(576, random), decibels, random);
    return 0;
  } catch (const std::invalid_argument&) {
    std::fputs("usage: example_ldpc [CODE.alist [EB/N0 in dB...]]\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
  }
  return 1;
}
