// The Decoder of plait._core.bp.
#include <nanobind/stl/optional.h>

#include "bp/ldpc/options.hpp"
#include "convert.hpp"
#include "definitions.hpp"
#include "options.hpp"

namespace plait::python {
namespace {

/// `starts` and `bits` are int64, as in compressed sparse rows.
bp::Decoder make_decoder(std::int64_t columns, nb::handle starts, nb::handle bits,
                         const bp::DecoderSettings& settings, const Options& options) {
  const Array given_starts = borrow_array(starts);
  const Array given_bits = borrow_array(bits);
  const auto ends = given_starts.values<std::int64_t>();
  const auto all = given_bits.values<std::int64_t>();
  bp::ParityChecks code{.bits = columns};
  for (std::size_t row = 1; row < ends.size(); ++row)
    code.checks.emplace_back(all.begin() + ends[row - 1], all.begin() + ends[row]);
  return without_gil([&] { return bp::Decoder(code, settings, options); });
}

nb::tuple read_code(const nb::bytes& path) {
  const bp::ParityChecks code = without_gil([file = to_path(path)] { return bp::read_parity_checks(file); });
  std::vector<std::int64_t> starts = {0};
  std::vector<std::int64_t> bits;
  for (const auto& check : code.checks) {
    bits.insert(bits.end(), check.begin(), check.end());
    starts.push_back(std::ssize(bits));
  }
  return nb::make_tuple(code.bits, to_numpy_array(Array::from({std::ssize(starts)}, starts)),
                        to_numpy_array(Array::from({std::ssize(bits)}, bits)));
}

nb::tuple decode_frames(const bp::Decoder& decoder, nb::handle llr, nb::handle syndrome) {
  const Array given = borrow_array(llr);
  const std::optional<Array> parities = borrow_optional(syndrome);
  const bp::Decoded decoded = interruptibly([&] { return decoder.decode(given, parities); });
  return nb::make_tuple(to_numpy_array(decoded.bits), to_numpy_array(decoded.satisfied),
                        to_numpy_array(decoded.iterations), to_numpy_or_none(decoded.posteriors));
}

nb::dict append_decoding(const bp::Decoder& decoder, Program& program, const Tensor& llr,
                         const std::optional<Tensor>& syndrome) {
  nb::dict results;
  for (const auto& [name, tensor] : decoder.append(program, llr, syndrome))
    results[name.c_str()] = nb::cast(tensor, nb::rv_policy::copy);
  return results;
}

}  // namespace

void define_decoder(nb::module_ bp) {
  bind_enum<bp::Rule>(bp, "Rule");
  bind_options<bp::DecoderSettings>(bp, "DecoderSettings");
  nb::class_<bp::Decoder>(bp, "Decoder")
      .def("decode", decode_frames, nb::arg(), nb::arg().none())
      .def("append", append_decoding, nb::arg(), nb::arg(), nb::arg().none());
  bp.def("make_decoder", make_decoder);
  bp.def("read_code", read_code);
}

}  // namespace plait::python
