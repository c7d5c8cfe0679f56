#include <gtest/gtest.h>

#include <bit>
#include <cmath>

#include "base/half.hpp"
#include "plait/vertex.hpp"

namespace plait {
namespace {

template <class T>
std::uint16_t bits_of(T value) {
  return std::bit_cast<std::uint16_t>(value);
}

TEST(VertexHalf, ConvertsAsTheEngineDoesAroundEveryValue) {
  for (unsigned bits = 0; bits <= 0xffff; ++bits) {
    const float value = std::bit_cast<Half>(static_cast<std::uint16_t>(bits));
    const float ours = std::bit_cast<half>(static_cast<std::uint16_t>(bits));
    ASSERT_EQ(std::bit_cast<unsigned>(ours), std::bit_cast<unsigned>(value)) << bits;

    const float next = std::bit_cast<Half>(static_cast<std::uint16_t>(bits + 1));
    const double tie = std::isinf(next) ? std::copysign(65520.0, next) : (value + next) / 2.0;
    for (const double x :
         {value * 1.0, tie, tie * (1 - 1e-12), tie * (1 + 1e-12), value * 1e40, value * 1e-50}) {
      ASSERT_EQ(bits_of(half(x)), bits_of(Half(x))) << x;
      ASSERT_EQ(bits_of(half(static_cast<float>(x))), bits_of(Half(static_cast<float>(x)))) << x;
    }
  }
}

TEST(VertexHalf, RoundsOnlyBetweenHalves) {
  constexpr half kBig = 2048;
  constexpr half kOne = 1;
  EXPECT_EQ(kBig + kOne, 2048);
  EXPECT_EQ(kBig + 1.0F, 2049);
  EXPECT_EQ(-(kBig - kOne) * kOne / half(2), -1023.5);
  half sum = kBig;
  sum += 3;
  EXPECT_EQ(sum, 2052);
}

}  // namespace
}  // namespace plait
