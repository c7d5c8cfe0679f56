#include <plait/dtype.hpp>

#include <string>

#include "check.hpp"

PROGRAM(dtype) {
  using enum plait::DType;
  std::string names;
  std::string sizes;
  for (const plait::DType dtype :
       {boolean, int8, int16, int32, int64, uint8, uint16, uint32, uint64, float16, float32, float64}) {
    names.append(plait::to_string(dtype)).append(" ");
    sizes += std::to_string(plait::size_of(dtype));
  }
  CHECK(names == "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 ");
  CHECK(sizes == "112481248248");
  static_assert(plait::dtype_of<bool>() == boolean && plait::dtype_of<unsigned short>() == uint16);
  static_assert(plait::dtype_of<long long>() == int64 && plait::dtype_of<float>() == float32);
}
