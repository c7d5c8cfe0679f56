// Values and errors, between Plait and Python. Every function here needs the GIL.
#pragma once

#include <nanobind/nanobind.h>

#include <exception>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>

#include "base/interruption.hpp"
#include "gil.hpp"
#include "plait/array.hpp"
#include "plait/options.hpp"
#include "plait/tiles.hpp"

namespace plait::python {

namespace nb = nanobind;

/// Must come before any call that takes or gives a NumPy array.
void import_numpy();

/// Text that came from a file need not be valid UTF-8: stray bytes become escapes such as \xff.
nb::str to_text(std::string_view text);

DType to_dtype(std::string_view name);

std::filesystem::path to_path(const nb::bytes& path);

/// Issues a RuntimeWarning. It takes the GIL itself.
void warn(const std::string& message);

/// The members of a TileMachine, in order.
using MachineValues = std::tuple<int, std::size_t, double, int, int, int>;
MachineValues to_values(const TileMachine& machine);

/// A dense NumPy array, without a copy. The result is read-only, and good for as long as `array` lives.
Array borrow_array(nb::handle array);

/// Like `borrow_array`, but None gives no array.
std::optional<Array> borrow_optional(nb::handle array);

/// A dense NumPy array, without a copy. The result keeps it alive, and is writable if it is.
Array share_array(nb::handle array);

/// Like `share_anywhere`, but empty for anything but a dense, aligned array of one of Plait's types.
std::optional<Array> share_if_dense(nb::handle value);
/// Likewise, but the result is good only for as long as `value` lives.
std::optional<Array> borrow_if_dense(nb::handle value);

/// A NumPy array that shares and keeps alive the elements of `array`.
nb::object to_numpy_array(const Array& array);

/// Like `to_numpy_array`, but no array gives None.
nb::object to_numpy_or_none(const std::optional<Array>& array);

// These also take and give a plait.DeviceArray, for the calls that never read its elements on the host.
Array borrow_anywhere(nb::handle array);
Array share_anywhere(nb::handle array);
nb::object to_python(const Array& array);

/// Dense arrays of either kind, keyed by bytes, without a copy. The result is good for as long as they live.
NamedArrays borrow(const nb::dict& arrays);

/// Arrays of either kind, keyed by bytes, which share and keep alive the elements of `arrays`.
nb::dict to_python(const NamedArrays& arrays);

/// For every call into Python, since an exiting Python may end the thread there. Throws what `function`
/// raises, which nanobind raises again as it was.
nb::object call_python(nb::handle function, const nb::tuple& arguments);

/// Raises KeyboardInterrupt if Ctrl-C has been pressed. Unlike the rest, it is called without the GIL.
void check_signals();

/// Calls `work` without the GIL, and lets Ctrl-C end it.
template <class Work>
auto interruptibly(const Work& work) {
  Interruption interruption(check_signals);  // NOLINT(misc-const-correctness): polls change it
  return without_gil(work);
}

/// Calls `run` on the caller's arrays, likewise.
template <class Run>
nb::dict evaluate(const nb::dict& inputs, const Run& run) {
  const NamedArrays borrowed = borrow(inputs);
  return to_python(interruptibly([&] { return run(borrowed); }));
}

/// Sets the Python exception that matches `error`.
void translate(const std::exception_ptr& error, void*);

}  // namespace plait::python
