#include "runtime/resident.hpp"

#include <cstring>

#include "base/fail.hpp"
#include "base/memory.hpp"
#include "base/shape.hpp"

namespace plait::runtime {
namespace {

/// The deleter of a resident Array's owner, by which its space is found.
struct Residence {
  AddressSpace* space;
  std::shared_ptr<const void> owner;

  void operator()(const void* /*address*/) { owner = nullptr; }
};

}  // namespace

Array resident(AddressSpace& space, DType dtype, Shape shape, void* address,
               std::shared_ptr<const void> owner) {
  return Array::borrow(dtype, std::move(shape), address, {address, Residence{&space, std::move(owner)}});
}

AddressSpace* space_of(const Array& array) {
  const Residence* residence = std::get_deleter<Residence>(array.owner());
  return residence != nullptr ? residence->space : nullptr;
}

Array uninitialized_in(AddressSpace* space, DType dtype, Shape shape) {
  if (space == nullptr) return Array::uninitialized(dtype, std::move(shape));
  const std::shared_ptr<void> memory = space->reserve(element_count(shape) * size_of(dtype));
  return resident(*space, dtype, std::move(shape), memory.get(), memory);
}

Array zeros_in(AddressSpace* space, DType dtype, Shape shape) {
  if (space == nullptr) return Array::zeros(dtype, std::move(shape));
  Array array = uninitialized_in(space, dtype, std::move(shape));
  if (array.size() > 0) space->zero(array.mutable_data(), array.size_bytes());
  return array;
}

Array moved_to(AddressSpace* space, const Array& array) {
  if (space_of(array) == space) return array;
  Array copy = uninitialized_in(space, array.dtype(), array.shape());
  copy_elements(array, copy);
  return copy;
}

void copy_elements(const Array& from, const Array& into) {
  if (from.size() == 0 || from.data() == into.data()) return;
  AddressSpace* space = space_of(from) != nullptr ? space_of(from) : space_of(into);
  if (space != nullptr) return space->copy(into.mutable_data(), from.data(), from.size_bytes());
  std::memcpy(into.mutable_data(), from.data(), from.size_bytes());
}

Array trimmed(const Array& array, const Shape& shape) {
  return space_of(array) == nullptr
             ? front_of(array, shape)
             : Array::borrow(array.dtype(), shape, array.mutable_data(), array.owner());
}

void refuse_elsewhere(const AddressSpace& space) {
  fail("an array is on {0}, but the work is for another device; choose the device {0}, or move the array",
       space.device());
}

}  // namespace plait::runtime
