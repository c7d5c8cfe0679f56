// Kernels that are loops over single elements, which the compiler vectorises for each instruction set. That
// suits integers and bools, whose many widths Highway 1.0.3 covers only in part.
#if defined(PLAIT_KERNELS_PLAIN_LOOP_INL_HPP_) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_KERNELS_PLAIN_LOOP_INL_HPP_
#undef PLAIT_KERNELS_PLAIN_LOOP_INL_HPP_
#else
#define PLAIT_KERNELS_PLAIN_LOOP_INL_HPP_
#endif

#include <algorithm>
#include <utility>

#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

// A result is either apart from an argument or in its very place, so no turn of a loop depends on another.
#undef PLAIT_INDEPENDENT
#ifdef __clang__
#define PLAIT_INDEPENDENT
#else
#define PLAIT_INDEPENDENT _Pragma("GCC ivdep") _Pragma("GCC unroll 1")
#endif

/// Calls `body(i)` for each i below `count`. `kBytes` is the size of the narrowest type that it touches.
template <std::size_t kBytes, class Body>
HWY_INLINE void for_each_element(std::int64_t count, const Body& body) {
  // At -O2, g++ vectorises only loops that it knows to have no remainder.
  constexpr std::int64_t kBlock = std::max<std::int64_t>(kLanes<std::uint8_t>, 16) / kBytes;
  std::int64_t first = 0;
  for (; first + kBlock <= count; first += kBlock) {
    PLAIT_INDEPENDENT for (std::int64_t i = 0; i < kBlock; ++i) body(first + i);
  }
  for (; first < count; ++first) body(first);
}

/// The MapKernel of `Scalar`, a lambda without captures. A bool is best read and written as a byte.
template <class Scalar, class Result, class... Arguments>
void map_elements(Rows<std::byte> result, const Rows<const std::byte>* arguments, std::int64_t rows,
                  std::int64_t columns) {
  [&]<std::size_t... kSlot>(std::index_sequence<kSlot...>) PLAIT_INLINE {
    for (std::int64_t row = 0; row < rows; ++row) {
      const std::byte* const from[] = {arguments[kSlot].at(row * std::int64_t{sizeof(Arguments)})...};
      std::byte* const into = result.at(row * std::int64_t{sizeof(Result)});
      for_each_element<std::min({sizeof(Result), sizeof(Arguments)...})>(
          columns, [&](std::int64_t i) PLAIT_INLINE {
            plait::store(into, i, static_cast<Result>(Scalar{}(plait::load<Arguments>(from[kSlot], i)...)));
          });
    }
  }(std::index_sequence_for<Arguments...>());
}

template <class Result, class... Arguments, class Scalar>
MapKernel plain_loop(Scalar /*scalar*/) {
  return map_elements<Scalar, Result, Arguments...>;
}

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
