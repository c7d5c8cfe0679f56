// The IPU's short vectors, such as float2 and half4, for codelets written for Poplar.
#pragma once

#include "plait/lanes.hpp"
#include "poplar/HalfFloat.hpp"

#define PLAIT_VECTORS_(name, T)                        \
  using name##2 = ::plait::vertex_detail::Lanes<T, 2>; \
  using name##4 = ::plait::vertex_detail::Lanes<T, 4>; \
  using name##8 = ::plait::vertex_detail::Lanes<T, 8>;

PLAIT_VECTORS_(char, char)
PLAIT_VECTORS_(uchar, unsigned char)
PLAIT_VECTORS_(short, short)
PLAIT_VECTORS_(ushort, unsigned short)
PLAIT_VECTORS_(int, int)
PLAIT_VECTORS_(uint, unsigned)
PLAIT_VECTORS_(long, long)
PLAIT_VECTORS_(longlong, long long)
PLAIT_VECTORS_(half, half)
PLAIT_VECTORS_(float, float)

#undef PLAIT_VECTORS_
