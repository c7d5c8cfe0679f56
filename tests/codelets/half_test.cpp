#include <gtest/gtest.h>

#include <bit>
#include <cmath>

#include "plait/vertex.hpp"

namespace plait {
namespace {

unsigned bits_of(half value) { return std::bit_cast<std::uint16_t>(value); }
half with_bits(unsigned bits) { return std::bit_cast<half>(static_cast<std::uint16_t>(bits)); }

/// IEEE 754's definition, for a positive half. The bits of infinity give 2^16.
double value_of(unsigned bits) {
  const int exponent = static_cast<int>(bits >> 10);
  const unsigned fraction = bits & 0x3ff;
  return exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(0x400 + fraction, exponent - 25);
}

TEST(Half, RoundsToNearestEvenAroundEveryFiniteValue) {
  for (const unsigned sign_bit : {0U, 0x8000U}) {
    const double sign = sign_bit == 0 ? 1 : -1;
    for (unsigned magnitude = 0; magnitude < 0x7c00; ++magnitude) {
      const unsigned bits = sign_bit | magnitude;
      const double value = sign * value_of(magnitude);
      ASSERT_EQ(static_cast<float>(with_bits(bits)), value);
      ASSERT_EQ(bits_of(value), bits);

      const double tie = (value + sign * value_of(magnitude + 1)) / 2;
      const auto float_tie = static_cast<float>(tie);
      ASSERT_EQ(bits_of(tie), bits + bits % 2);
      ASSERT_EQ(bits_of(float_tie), bits + bits % 2);
      // A double that went by way of the nearest float would land on the tie.
      ASSERT_EQ(bits_of(std::nextafter(tie, 0.0)), bits);
      ASSERT_EQ(bits_of(std::nextafter(tie, 2 * tie)), bits + 1);
      ASSERT_EQ(bits_of(std::nextafter(float_tie, 0.0F)), bits);
      ASSERT_EQ(bits_of(std::nextafter(float_tie, 2 * float_tie)), bits + 1);
    }
  }
}

TEST(Half, KeepsTheSignOfWhatIsOutOfRange) {
  EXPECT_EQ(bits_of(1e300), 0x7c00U);
  EXPECT_EQ(bits_of(-HUGE_VAL), 0xfc00U);
  EXPECT_EQ(bits_of(-1e-300), 0x8000U);
  EXPECT_EQ(bits_of(std::nan("")), 0x7e00U);
  EXPECT_EQ(static_cast<float>(with_bits(0xfc00)), -HUGE_VALF);
  EXPECT_TRUE(std::isnan(static_cast<float>(with_bits(0x7c01))));
}

TEST(Half, RoundsOnlyBetweenHalves) {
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
