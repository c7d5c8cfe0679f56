// DLPack's capsules for arrays on a GPU. plait/_device_array.py has the protocol.
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <bit>

#include "convert.hpp"
#include "definitions.hpp"
#include "devices/sharing.hpp"

namespace plait::python {
namespace {

/// The address, shape, strides, kind of number and bits, what keeps the memory alive, and whether it may
/// be written.
nb::tuple open_capsule(nb::handle capsule) {
  using Tensor = nb::ndarray<nb::ro>;
  nb::ndarray<> writeable;
  const bool is_writeable = nb::try_cast(capsule, writeable, /*convert=*/false);
  auto held = std::make_unique<Tensor>(is_writeable ? Tensor(writeable)
                                                    : nb::cast<Tensor>(capsule, /*convert=*/false));
  const nb::capsule owner(held.get(), [](void* tensor) noexcept { delete static_cast<Tensor*>(tensor); });
  const Tensor& tensor = *held.release();
  const auto [code, bits, lanes] = tensor.dtype();
  return nb::make_tuple(std::bit_cast<std::uintptr_t>(tensor.data()),
                        Shape(tensor.shape_ptr(), tensor.shape_ptr() + tensor.ndim()),
                        Shape(tensor.stride_ptr(), tensor.stride_ptr() + tensor.ndim()), code,
                        lanes == 1 ? bits : 0, owner, is_writeable);
}

nb::object make_capsule(std::uintptr_t address, const std::vector<std::size_t>& shape, std::uint8_t code,
                        std::uint8_t bits, int ordinal, nb::handle owner) {
  return nb::ndarray<>(std::bit_cast<void*>(address), shape.size(), shape.data(), owner, nullptr,
                       {code, bits, 1}, nb::device::cuda::value, ordinal)
      .cast();
}

}  // namespace

void define_dlpack(nb::module_& core) {
  using Device = const std::string&;
  core.def("open_capsule", open_capsule);
  core.def("make_capsule", make_capsule);
  core.def("import_stream", [](Device device) {
    return without_gil([&] { return address_space_of(device).import_stream(); });
  });
  core.def("empty_on", [](Device device, const std::string& dtype, const Shape& shape) {
    return to_python(without_gil(
        [&] { return runtime::uninitialized_in(&address_space_of(device), to_dtype(dtype), shape); }));
  });
  core.def("copy_elements", [](nb::handle from, nb::handle into) {
    const Array source = borrow_anywhere(from);
    const Array target = share_anywhere(into);
    without_gil([&] { runtime::copy_elements(source, target); });
  });
  core.def("set_package_folders", [](const nb::list& folders) {
    std::vector<std::string> paths;
    for (const nb::handle folder : folders) paths.push_back(to_path(nb::cast<nb::bytes>(folder)));
    set_package_folders(std::move(paths));
  });
}

}  // namespace plait::python
