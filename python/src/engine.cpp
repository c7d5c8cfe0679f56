// Engine, and the calls that it makes back into Python.
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <cstring>
#include <optional>
#include <ostream>
#include <streambuf>
#include <utility>

#include "convert.hpp"
#include "definitions.hpp"
#include "gil.hpp"
#include "plait/html.hpp"
#include "plait/plait.hpp"

namespace plait::python {
namespace {

bool is_writable(const Array& array) {
  try {
    array.mutable_data();
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// The other end of a stream. Python gets a copy of the Engine's array, since it may keep what it gets.
class Callback {
 public:
  explicit Callback(nb::object function) : function_(std::make_shared<nb::object>(std::move(function))) {}

  void operator()(const Array& array) {
    if (!is_incoming_) is_incoming_ = is_writable(array);
    const Array copy = array.copy();
    {
      const WithGil held;
      call_python(*function_, nb::make_tuple(to_numpy_array(copy), *is_incoming_));
    }
    if (*is_incoming_ && array.size() > 0) std::memcpy(array.mutable_data(), copy.data(), array.size_bytes());
  }

 private:
  std::shared_ptr<nb::object> function_;  // so that copying needs no GIL
  std::optional<bool> is_incoming_;
};

/// A stream that hands whole lines to a Python function.
class Printer : private std::streambuf {
 public:
  explicit Printer(nb::object write) : write_(std::move(write)) {
    stream_.exceptions(std::ios::badbit);  // or it would swallow the function's
  }

  std::ostream& stream() { return stream_; }

  /// A stream that has thrown takes no more text until this is called.
  void recover() { stream_.clear(); }

 private:
  std::streamsize xsputn(const char* text, std::streamsize size) override {
    pending_.append(text, size);
    if (pending_.ends_with('\n')) {
      const std::string lines = std::exchange(pending_, {});
      const WithGil held;
      call_python(write_, nb::make_tuple(nb::bytes(lines.data(), lines.size())));
    }
    return size;
  }

  int overflow(int character) override {
    const char text = traits_type::to_char_type(character);
    if (character != traits_type::eof()) xsputn(&text, 1);
    return traits_type::not_eof(character);
  }

  nb::object write_;
  std::string pending_;
  std::ostream stream_{this};
};

nb::list describe(const std::vector<TensorInfo>& infos) {
  nb::list described;
  for (const auto& [name, dtype, shape] : infos) {
    described.append(nb::make_tuple(name, shape, to_text(to_string(dtype))));
  }
  return described;
}

nb::list profile(Engine& engine, std::size_t program) {
  nb::list steps;
  for (const StepProfile& step : interruptibly([&] { return engine.profile(program); })) {
    steps.append(nb::make_tuple(to_text(step.kernel), to_text(step.label), step.start, step.seconds,
                                step.flops, step.bytes, step.runs));
  }
  return steps;
}

nb::tuple tile_profile(const Engine& engine) {
  const TileProfile profile = without_gil([&] { return engine.tile_profile(); });
  nb::list steps;
  for (const TileProfile::Step& step : profile.steps) {
    steps.append(nb::make_tuple(to_text(step.kernel), to_text(step.label), step.runs, step.compute_cycles,
                                step.exchange_cycles, step.sync_cycles));
  }
  nb::list overflows;
  for (const auto& [tile, variable, bytes] : profile.overflows) {
    overflows.append(nb::make_tuple(tile, to_text(variable), bytes));
  }
  return nb::make_tuple(to_values(profile.machine), steps, profile.tile_bytes, overflows, profile.cycles,
                        to_text(profile.summary), profile.tile_cycles, to_html(profile));
}

Engine compile(const Graph& graph, const std::vector<Program>& programs, Options options,
               const std::vector<std::string>& skip_passes) {
  options.skip_passes = skip_passes;
  return interruptibly([&] { return Engine(graph, programs, options); });
}

}  // namespace

void define_engine(nb::module_& core) {
  using Name = const std::string&;
  nb::class_<Printer>(core, "Printer").def(nb::init<nb::object>()).def("recover", &Printer::recover);

  nb::class_<Engine>(core, "Engine")
      .def("clone", &Engine::clone, nb::call_guard<WithoutGil>())
      .def("inputs", [](const Engine& engine) { return describe(engine.inputs()); })
      .def("outputs", [](const Engine& engine) { return describe(engine.outputs()); })
      .def("output_shape", &Engine::output_shape)
      .def("bind_input", [](Engine& engine, Name name,
                            nb::handle array) { engine.bind_input(name, share_anywhere(array)); })
      .def("bind_output", [](Engine& engine, Name name,
                             nb::handle array) { engine.bind_output(name, share_anywhere(array)); })
      .def("connect_buffer", [](Engine& engine, Name stream,
                                nb::handle buffer) { engine.connect(stream, share_array(buffer)); })
      .def("connect_callback",
           [](Engine& engine, Name stream, nb::object function) {
             engine.connect(stream, Callback(std::move(function)));
           })
      .def(
          "print_to", [](Engine& engine, Printer& printer) { engine.print_to(printer.stream()); },
          nb::keep_alive<1, 2>())
      .def("read", [](Engine& engine,
                      Name name) { return to_numpy_array(without_gil([&] { return engine.read(name); })); })
      .def("write",
           [](Engine& engine, Name name, nb::handle values) {
             const Array borrowed = borrow_array(values);
             without_gil([&] { engine.write(name, borrowed); });
           })
      .def("run", [](Engine& engine, std::size_t program) { interruptibly([&] { engine.run(program); }); })
      .def("evaluate",
           [](Engine& engine, const nb::dict& inputs, std::size_t program) {
             return evaluate(inputs,
                             [&](const NamedArrays& arrays) { return engine.evaluate(arrays, program); });
           })
      .def("profile", profile)
      .def("tile_profile", tile_profile)
      .def("describe", [](const Engine& engine) { return to_text(engine.describe()); });

  core.def("compile", compile);
}

}  // namespace plait::python
