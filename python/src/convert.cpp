#include "convert.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <new>
#include <string>
#include <utility>
#include <vector>

#include "devices/sharing.hpp"
#include "gil.hpp"
#include "plait/error.hpp"

// NumPy's own interface reads or makes an array in a tenth of the time that the buffer protocol takes.
#define NPY_NO_DEPRECATED_API NPY_1_23_API_VERSION
#define NPY_TARGET_VERSION NPY_1_23_API_VERSION
#include <numpy/arrayobject.h>

namespace plait::python {
namespace {

struct ElementType {
  DType dtype;
  /// With the size, this tells a type. Its number does not, since `long long` has one of its own.
  char kind;
  int number;
};

constexpr std::array<ElementType, 12> kElementTypes = {{
    {DType::float32, 'f', NPY_FLOAT32},
    {DType::float64, 'f', NPY_FLOAT64},
    {DType::float16, 'f', NPY_FLOAT16},
    {DType::int8, 'i', NPY_INT8},
    {DType::int16, 'i', NPY_INT16},
    {DType::int32, 'i', NPY_INT32},
    {DType::int64, 'i', NPY_INT64},
    {DType::uint8, 'u', NPY_UINT8},
    {DType::uint16, 'u', NPY_UINT16},
    {DType::uint32, 'u', NPY_UINT32},
    {DType::uint64, 'u', NPY_UINT64},
    {DType::boolean, 'b', NPY_BOOL},
}};

template <class Predicate>
const ElementType& find_type(const Predicate& matches) {
  const auto* found = std::ranges::find_if(kElementTypes, matches);
  if (found == kElementTypes.end()) throw InputError("the type of the array's elements is not supported");
  return *found;
}

/// The elements of a NumPy array, where they lie.
struct DenseArray {
  DType dtype;
  Shape shape;
  void* data;
  bool is_writable;
};

/// Empty for anything but a dense, aligned, native-endian array of one of Plait's types.
std::optional<DenseArray> find_dense(nb::handle value) {
  auto* const array = reinterpret_cast<PyArrayObject*>(value.ptr());
  if (!PyArray_Check(array) || !PyArray_ISCARRAY_RO(array) || PyArray_ISUSERDEF(array)) return std::nullopt;
  const auto* type = std::ranges::find_if(kElementTypes, [&](ElementType each) {
    return each.kind == PyArray_DESCR(array)->kind &&
           std::cmp_equal(size_of(each.dtype), PyArray_ITEMSIZE(array));
  });
  if (type == kElementTypes.end()) return std::nullopt;
  const npy_intp* extents = PyArray_DIMS(array);
  return DenseArray{type->dtype, Shape(extents, extents + PyArray_NDIM(array)), PyArray_DATA(array),
                    PyArray_ISWRITEABLE(array) != 0};
}

DenseArray to_dense(nb::handle array) {
  std::optional<DenseArray> dense = find_dense(array);
  if (!dense) throw InputError("the array must be C-contiguous, aligned and native-endian");
  return std::move(*dense);
}

Array read_only(DenseArray dense, std::shared_ptr<const void> owner = {}) {
  return Array::borrow(dense.dtype, std::move(dense.shape), static_cast<const void*>(dense.data),
                       std::move(owner));
}

/// Keeps `object` alive. Any thread may drop the result.
std::shared_ptr<const void> keep_alive(nb::handle object) {
  return {object.inc_ref().ptr(), [](PyObject* held) {
            if (!nb::is_alive()) return;
            const WithGil gil;
            Py_DECREF(held);
          }};
}

nb::capsule owner_of(const Array& array) {
  using Owner = std::shared_ptr<const void>;
  auto share = std::make_unique<Owner>(array.owner());
  nb::capsule owner(share.get(), [](void* held) noexcept { delete static_cast<Owner*>(held); });
  std::ignore = share.release();
  return owner;
}

bool is_on_device(nb::handle array) {
  return std::string_view(Py_TYPE(array.ptr())->tp_name) == "DeviceArray" && nb::hasattr(array, "_address");
}

/// Of a dense DeviceArray, which the result keeps alive.
Array to_resident(nb::handle array) {
  auto* const address = std::bit_cast<void*>(nb::cast<std::uintptr_t>(array.attr("_address")));
  return runtime::resident(address_space_of(nb::cast<std::string>(array.attr("device"))),
                           to_dtype(nb::cast<std::string>(array.attr("dtype").attr("name"))),
                           nb::cast<Shape>(array.attr("shape")), address, keep_alive(array));
}

/// An array on the host gets `owner`. One on a device has an owner of its own.
std::optional<Array> view_if_dense(nb::handle value, std::shared_ptr<const void> owner) {
  if (!PyArray_CheckExact(value.ptr()))
    return is_on_device(value) ? std::optional(to_resident(value)) : std::nullopt;
  std::optional<DenseArray> dense = find_dense(value);
  if (!dense) return std::nullopt;
  return read_only(std::move(*dense), std::move(owner));
}

void raise(const char* kind, std::string_view message) {
  PyErr_SetObject(nb::module_::import_("plait._errors").attr(kind).ptr(), to_text(message).ptr());
}

}  // namespace

void import_numpy() {
  if (_import_array() != 0) throw nb::python_error();
}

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

Array borrow_array(nb::handle array) { return read_only(to_dense(array)); }

std::optional<Array> borrow_optional(nb::handle array) {
  return array.is_none() ? std::nullopt : std::optional(borrow_array(array));
}

Array share_array(nb::handle array) {
  DenseArray dense = to_dense(array);
  if (!dense.is_writable) return read_only(std::move(dense), keep_alive(array));
  return Array::borrow(dense.dtype, std::move(dense.shape), dense.data, keep_alive(array));
}

std::optional<Array> share_if_dense(nb::handle value) { return view_if_dense(value, keep_alive(value)); }

std::optional<Array> borrow_if_dense(nb::handle value) { return view_if_dense(value, nullptr); }

nb::object to_numpy_array(const Array& array) {
  static_assert(sizeof(npy_intp) == sizeof(Shape::value_type));
  const ElementType& element = find_type([&](ElementType type) { return type.dtype == array.dtype(); });
  nb::capsule owner = owner_of(array);
  nb::object result = nb::steal(PyArray_SimpleNewFromData(
      static_cast<int>(array.shape().size()), reinterpret_cast<const npy_intp*>(array.shape().data()),
      element.number, array.mutable_data()));
  if (!result.is_valid() ||
      PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(result.ptr()), owner.release().ptr()) != 0)
    throw nb::python_error();
  return result;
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
