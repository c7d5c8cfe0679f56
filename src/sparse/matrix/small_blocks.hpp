// Arithmetic on the small dense blocks of a matrix, which are in row-major order. An extent is an int, or a
// Fixed one for which the loops unroll.
#pragma once

#include <algorithm>
#include <array>
#include <type_traits>
#include <vector>

namespace plait::sparse {

template <int kValue>
using Fixed = std::integral_constant<int, kValue>;
using One = Fixed<1>;

/// The number of elements in a block.
template <int kHeight, int kWidth>
constexpr Fixed<kHeight * kWidth> area(Fixed<kHeight> /*height*/, Fixed<kWidth> /*width*/) {
  return {};
}
constexpr int area(int height, int width) { return height * width; }

/// Room for a block, of zeros at first. If its extents are Fixed, it can live in registers.
template <class Height, class Width>
class Block {
 public:
  Block(Height height, Width width) {
    if constexpr (!kIsFixed) elements_.resize(height * width);
  }

  double* data() { return elements_.data(); }
  double& operator[](int index) { return elements_[index]; }
  void clear() { std::ranges::fill(elements_, 0); }

 private:
  static constexpr int kFixedSize = Height() * Width();
  static constexpr bool kIsFixed = kFixedSize > 0;
  std::conditional_t<kIsFixed, std::array<double, kFixedSize>, std::vector<double>> elements_{};
};

/// Calls `visit(size)`, with a Fixed size for the nodes of scalar problems and of solids.
template <class Visit>
auto with_extent(int size, const Visit& visit) {
  if (size == 1) return visit(One());
  if (size == 2) return visit(Fixed<2>());
  if (size == 3) return visit(Fixed<3>());
  if (size == 6) return visit(Fixed<6>());
  return visit(size);
}

/// The same for the unknowns of a node on one level of multigrid, and on the next.
template <class Visit>
auto with_extents(int fine, int coarse, const Visit& visit) {
  if (fine == 2 && coarse == 3) return visit(Fixed<2>(), Fixed<3>());
  if (fine == 3 && coarse == 6) return visit(Fixed<3>(), Fixed<6>());
  if (fine != coarse) return visit(fine, coarse);
  return with_extent(fine, [&](auto size) { return visit(size, size); });
}

/// sum += a b, where a is `height` by `depth`, and b is `depth` by `width`.
[[gnu::always_inline]] inline void add_product(int height, int depth, int width, const double* __restrict a,
                                               const double* __restrict b, double* __restrict sum) {
#pragma GCC unroll 6
  for (int i = 0; i < height; ++i) {
#pragma GCC unroll 6
    for (int j = 0; j < width; ++j) {
      double total = sum[i * width + j];
#pragma GCC unroll 6
      for (int k = 0; k < depth; ++k) total += a[i * depth + k] * b[k * width + j];
      sum[i * width + j] = total;
    }
  }
}

}  // namespace plait::sparse
