#include <plait/decoder.hpp>

#include "check.hpp"

PROGRAM(decoder) {
  namespace bp = plait::bp;
  const bp::Decoder hamming(bp::read_parity_checks("hamming.qc"), {.osd = true}, {.threads = 1});
  CHECK(hamming.check_count() == 3 && hamming.bit_count() == 7);
  const plait::Array llr = plait::Array::from<float>({7}, {-1, 3, 3, 3, 3, 3, 3});
  const bp::Decoded word = hamming.decode(llr);
  CHECK(holds<std::uint8_t>(word.bits, {0, 0, 0, 0, 0, 0, 0}) && holds<bool>(word.satisfied, {1}));
  CHECK(holds<std::int64_t>(word.iterations, {1}) && !word.posteriors);
  const bp::Decoded error = hamming.decode(llr, plait::Array::from<std::uint8_t>({1, 3}, {1, 0, 0}));
  CHECK(holds<std::uint8_t>(error.bits, {1, 0, 0, 0, 0, 0, 0}));
  CHECK(throws<plait::InputError>([&] { hamming.decode(plait::Array::from<float>({2}, {1, 1})); }));

  plait::Graph graph;
  plait::Program program;
  const bp::Decoder twice({.bits = 2, .checks = {{0, 1}}},
                          {.rule = bp::Rule::sum_product, .posteriors = true});
  graph.output("sums",
               twice.append(program, graph.input("llr", plait::DType::float64, {2})).at("posteriors"));
  const auto outputs =
      plait::Engine(graph, program).evaluate({{"llr", plait::Array::from<double>({2}, {3, -1})}});
  CHECK(holds<float>(outputs.at("sums"), {2, 2}));
}
