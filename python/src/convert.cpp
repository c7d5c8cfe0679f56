#include "convert.hpp"

#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <memory>
#include <new>
#include <string>
#include <vector>

#include "devices/sharing.hpp"
#include "gil.hpp"
#include "plait/error.hpp"

namespace plait::python {
namespace {

using Code = nb::dlpack::dtype_code;

struct ElementType {
  DType dtype;
  Code code;

  nb::dlpack::dtype dlpack() const {
    return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
  }
};

constexpr std::array<ElementType, 12> kElementTypes = {{
    {DType::float32, Code::Float},
    {DType::float64, Code::Float},
    {DType::float16, Code::Float},
    {DType::int8, Code::Int},
    {DType::int16, Code::Int},
    {DType::int32, Code::Int},
    {DType::int64, Code::Int},
    {DType::uint8, Code::UInt},
    {DType::uint16, Code::UInt},
    {DType::uint32, Code::UInt},
    {DType::uint64, Code::UInt},
    {DType::boolean, Code::Bool},
}};

template <class Predicate>
const ElementType& find_type(const Predicate& matches) {
  const auto* found = std::ranges::find_if(kElementTypes, matches);
  if (found == kElementTypes.end()) throw InputError("the type of the array's elements is not supported");
  return *found;
}

using DenseArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

DType dtype_of(const DenseArray& array) {
  return find_type([&](ElementType type) { return type.dlpack() == array.dtype(); }).dtype;
}

Shape shape_of(const DenseArray& array) { return {array.shape_ptr(), array.shape_ptr() + array.ndim()}; }

nb::capsule owner_of(const Array& array) {
  auto share = std::make_unique<Array>(array);
  nb::capsule owner(share.get(), [](void* held) noexcept { delete static_cast<Array*>(held); });
  std::ignore = share.release();
  return owner;
}

bool is_on_device(nb::handle array) {
  return std::string_view(Py_TYPE(array.ptr())->tp_name) == "DeviceArray" && nb::hasattr(array, "_address");
}

/// Of a dense DeviceArray, which the result keeps alive.
Array to_resident(nb::handle array) {
  auto* const address = std::bit_cast<void*>(nb::cast<std::uintptr_t>(array.attr("_address")));
  // An ndarray takes the GIL when it lets go of its owner, so any thread may drop the result.
  const auto owner =
      std::make_shared<nb::ndarray<std::uint8_t>>(address, std::initializer_list<std::size_t>{0}, array);
  return runtime::resident(address_space_of(nb::cast<std::string>(array.attr("device"))),
                           to_dtype(nb::cast<std::string>(array.attr("dtype").attr("name"))),
                           nb::cast<Shape>(array.attr("shape")), address, owner);
}

void raise(const char* kind, std::string_view message) {
  PyErr_SetObject(nb::module_::import_("plait._errors").attr(kind).ptr(), to_text(message).ptr());
}

}  // namespace

nb::str to_text(std::string_view text) {
  PyObject* decoded =
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "backslashreplace");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

DType to_dtype(std::string_view name) {
  return find_type([&](ElementType type) { return to_string(type.dtype) == name; }).dtype;
}

std::filesystem::path to_path(const nb::bytes& path) { return std::string(path.c_str(), path.size()); }

void warn(const std::string& message) {
  const WithGil gil;
  if (call_or_await_exit([&] { return PyErr_WarnEx(PyExc_RuntimeWarning, message.c_str(), 2); }) != 0)
    throw nb::python_error();
}

MachineValues to_values(const TileMachine& machine) {
  const auto& [tiles, bytes_per_tile, clock_hz, workers, exchange_bytes_per_cycle, sync_cycles] = machine;
  return {tiles, bytes_per_tile, clock_hz, workers, exchange_bytes_per_cycle, sync_cycles};
}

Array borrow_array(nb::handle array) {
  const auto dense = nb::cast<DenseArray>(array, /*convert=*/false);
  return Array::borrow(dtype_of(dense), shape_of(dense), dense.data());
}

std::optional<Array> borrow_optional(nb::handle array) {
  return array.is_none() ? std::nullopt : std::optional(borrow_array(array));
}

Array share_array(nb::handle array) {
  // An ndarray takes the GIL when it lets go, so any thread may drop the result.
  const auto dense = std::make_shared<DenseArray>(nb::cast<DenseArray>(array, /*convert=*/false));
  if (nb::cast<bool>(array.attr("flags").attr("writeable"))) {
    return Array::borrow(dtype_of(*dense), shape_of(*dense), const_cast<void*>(dense->data()), dense);
  }
  return Array::borrow(dtype_of(*dense), shape_of(*dense), dense->data(), dense);
}

std::optional<Array> share_if_dense(nb::handle value) {
  if (is_on_device(value)) return to_resident(value);
  const auto dense = std::make_shared<DenseArray>();
  if (std::string_view(Py_TYPE(value.ptr())->tp_name) != "numpy.ndarray" ||
      !nb::try_cast(value, *dense, /*convert=*/false))
    return std::nullopt;
  const auto* type = std::ranges::find(kElementTypes, dense->dtype(), &ElementType::dlpack);
  if (type == kElementTypes.end() ||
      reinterpret_cast<std::uintptr_t>(dense->data()) % size_of(type->dtype) != 0)
    return std::nullopt;
  return Array::borrow(type->dtype, shape_of(*dense), dense->data(), dense);
}

nb::object to_numpy_array(const Array& array) {
  const nb::capsule owner = owner_of(array);
  const std::vector<std::size_t> shape(array.shape().begin(), array.shape().end());
  const ElementType& element = find_type([&](ElementType type) { return type.dtype == array.dtype(); });
  void* data = array.mutable_data();
  return nb::ndarray<nb::numpy>(data, shape.size(), shape.data(), owner, nullptr, element.dlpack()).cast();
}

nb::object to_numpy_or_none(const std::optional<Array>& array) {
  return array ? to_numpy_array(*array) : nb::none();
}

Array borrow_anywhere(nb::handle array) {
  return is_on_device(array) ? to_resident(array) : borrow_array(array);
}

Array share_anywhere(nb::handle array) {
  return is_on_device(array) ? to_resident(array) : share_array(array);
}

nb::object to_python(const Array& array) {
  const runtime::AddressSpace* space = runtime::space_of(array);
  if (space == nullptr) return to_numpy_array(array);
  return call_python(nb::module_::import_("plait._device_array").attr("DeviceArray"),
                     nb::make_tuple(std::bit_cast<std::uintptr_t>(array.data()), array.shape(),
                                    to_text(to_string(array.dtype())), space->device(), owner_of(array)));
}

NamedArrays borrow(const nb::dict& arrays) {
  NamedArrays borrowed;
  for (const auto [key, value] : arrays) {
    const auto name = nb::cast<nb::bytes>(key);
    borrowed.emplace(std::string(name.c_str(), name.size()), borrow_anywhere(value));
  }
  return borrowed;
}

nb::dict to_python(const NamedArrays& arrays) {
  nb::dict shared;
  for (const auto& [name, array] : arrays) shared[nb::bytes(name.data(), name.size())] = to_python(array);
  return shared;
}

nb::object call_python(nb::handle function, const nb::tuple& arguments) {
  PyObject* result = call_or_await_exit([&] { return PyObject_CallObject(function.ptr(), arguments.ptr()); });
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

void check_signals() {
  if (gettid() != getpid()) return;  // only the main thread handles them, so others need not wait for the GIL
  const WithGil held;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

void translate(const std::exception_ptr& error, void*) {
  try {
    std::rethrow_exception(error);
  } catch (const InputError& refusal) {
    raise("InputError", refusal.what());
  } catch (const MachineError& failure) {
    raise("MachineError", failure.what());
  } catch (const std::bad_alloc&) {
    raise("MachineError", "out of memory");
  } catch (const std::exception& other) {
    raise("Error", other.what());
  }
}

}  // namespace plait::python
