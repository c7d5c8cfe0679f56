// Packing bytes of weights four to a word, which is most of the time that a quantised model takes to compile.
#pragma once

#include <array>
#include <cstring>

#include "base/element.hpp"

namespace plait::cpu {

/// Loops of this fixed length are ones that the compiler vectorises.
inline constexpr std::int64_t kQuadRun = 16;

/// Word i gets the byte at i * `stride` of each of four rows, the first lowest, and each XORed with `flip`.
inline void join_quads(std::array<const std::byte*, 4> rows, std::int64_t stride, std::uint8_t flip,
                       std::int64_t count, std::byte* words) {
  std::int64_t i = 0;
  for (; stride == 1 && i + kQuadRun <= count; i += kQuadRun) {
    std::array<std::uint8_t, 4 * kQuadRun> joined;
    for (std::int64_t j = 0; j < kQuadRun; ++j) {
#pragma GCC unroll 4
      for (int row = 0; row < 4; ++row)
        joined[4 * j + row] = static_cast<std::uint8_t>(rows[row][i + j]) ^ flip;
    }
    std::memcpy(words + 4 * i, joined.data(), joined.size());
  }
  for (; i < count; ++i) {
    const auto byte = [&](int row) { return static_cast<std::uint32_t>(rows[row][i * stride]) << (8 * row); };
    store(words, i, (byte(0) | byte(1) | byte(2) | byte(3)) ^ 0x01010101U * flip);
  }
}

/// Adds the four int8 of each word to its column's sum.
inline void sum_quads(const std::int32_t* __restrict words, std::int64_t count,
                      std::int32_t* __restrict sums) {
  const auto add = [&](std::int64_t i) {
    const std::uint32_t bytes = static_cast<std::uint32_t>(words[i]) ^ 0x80808080U;
    const std::uint32_t pairs = (bytes & 0x00FF00FFU) + (bytes >> 8 & 0x00FF00FFU);
    sums[i] += static_cast<std::int32_t>((pairs & 0xFFFFU) + (pairs >> 16)) - 4 * 0x80;
  };
  std::int64_t i = 0;
  for (; i + kQuadRun <= count; i += kQuadRun) {
    for (std::int64_t j = 0; j < kQuadRun; ++j) add(i + j);
  }
  for (; i < count; ++i) add(i);
}

}  // namespace plait::cpu
