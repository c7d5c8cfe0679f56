#include "plait/dtype.hpp"

#include <array>

#include "base/element.hpp"

namespace plait {

std::string_view to_string(DType dtype) {
  static constexpr std::array<std::string_view, 12> kNames = {"bool",   "int8",    "int16",   "int32",
                                                              "int64",  "uint8",   "uint16",  "uint32",
                                                              "uint64", "float16", "float32", "float64"};
  return kNames.at(static_cast<std::size_t>(dtype));
}

std::size_t size_of(DType dtype) {
  return visit_dtype(dtype, []<class T>() { return sizeof(T); });
}

}  // namespace plait
