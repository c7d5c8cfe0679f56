#include "formats/stored_array.hpp"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>

namespace plait::formats {

Array with_clean_booleans(const Array& array) {
  if (array.dtype() != DType::boolean) return array;
  const std::span bytes(static_cast<const std::uint8_t*>(array.data()), array.size_bytes());
  if (std::ranges::all_of(bytes, [](std::uint8_t byte) { return byte <= 1; })) return array;
  Array clean = Array::uninitialized(DType::boolean, array.shape());
  std::ranges::transform(bytes, clean.mutable_values<bool>().begin(),
                         [](std::uint8_t byte) { return byte != 0; });
  return clean;
}

Array aligned(const Array& array) {
  if (reinterpret_cast<std::uintptr_t>(array.data()) % size_of(array.dtype()) == 0) return array;
  Array copy = Array::uninitialized(array.dtype(), array.shape());
  std::memcpy(copy.mutable_data(), array.data(), array.size_bytes());
  return copy;
}

}  // namespace plait::formats
