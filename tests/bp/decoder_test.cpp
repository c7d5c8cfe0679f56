#include "plait/decoder.hpp"

#include "support/programs.hpp"

namespace plait::test {
namespace {

/// Three block rows of a quasi-cyclic code, whose posteriors move in runs, and a row of random checks.
bp::ParityChecks mixed_code(std::int64_t size, Sample& sample) {
  constexpr std::int64_t kBlocks = 7;
  bp::ParityChecks code{.bits = kBlocks * size};
  for (std::int64_t row = 0; row < 3; ++row) {
    for (std::int64_t i = 0; i < size; ++i) {
      auto& check = code.checks.emplace_back();
      for (std::int64_t block = 0; block < kBlocks; ++block)
        check.push_back(block * size + (i + row * block) % size);
    }
  }
  for (std::int64_t i = 0; i < size; ++i) {
    auto& check = code.checks.emplace_back();
    for (std::int64_t block = sample.pick(0, 3); block < kBlocks; ++block)
      check.push_back(block * size + sample.pick(0, size - 1));
  }
  return code;
}

/// Noisy zeros. Every fifth frame has a known bit, and so takes float32.
Sample decoding_of(std::int64_t frames, const bp::DecoderSettings& settings) {
  Sample sample;
  const bp::ParityChecks code = mixed_code(37, sample);
  const Array llr = sample.random({frames, code.bits}, DType::float32, 4);
  for (float& each : llr.mutable_values<float>()) each += 3;
  for (std::int64_t frame = 1; frame < frames; frame += 5)
    llr.mutable_values<float>()[frame * code.bits] = HUGE_VALF;
  const Array syndromes = Array::zeros(DType::boolean, {frames, std::ssize(code.checks)});
  syndromes.mutable_values<bool>().back() = true;
  const bp::Decoder decoder(code, settings);
  for (const auto& [name, tensor] :
       decoder.append(sample.program, sample.input(llr), sample.input(syndromes)))
    sample.output(tensor);
  return sample;
}

TEST(Decoder, MinSumGivesTheReferenceBitsOnEveryInstructionSet) {
  for (const std::int64_t frames : {1, 2, 75})
    expect_cpu_agrees(decoding_of(frames, {.max_iter = 6, .osd = true, .posteriors = true}), 0);
}

TEST(Decoder, SumProductIsCloseToTheReference) {
  for (const std::int64_t frames : {1, 75})
    expect_cpu_agrees(decoding_of(frames, {.rule = bp::Rule::sum_product, .max_iter = 2, .posteriors = true}),
                      1e-4);
}

TEST(Decoder, SumProductGivesTheSameBitsOnEveryInstructionSet) {
  const Sample sample = decoding_of(75, {.rule = bp::Rule::sum_product, .posteriors = true});
  const std::vector<Array> expected = sample.run();
  for_each_instruction_set([&] {
    const std::vector<Array> outputs = sample.run();
    for (std::size_t i = 0; i < outputs.size(); ++i) EXPECT_TRUE(has_same_bits(outputs[i], expected[i]));
  });
}

TEST(Decoder, RefusesABitThatIsMissingOrRepeated) {
  EXPECT_REFUSED(bp::Decoder({.bits = 3, .checks = {{0, 1}, {1, 3}}}),
                 "check 1 has bit 3, but the bits are 0 to 2");
  EXPECT_REFUSED(bp::Decoder({.bits = 3, .checks = {{2, 0, 2}}}), "check 0 has bit 2 twice");
}

}  // namespace
}  // namespace plait::test
