#include "sparse/matrix/precision.hpp"

#include <random>

#include "sparse/matrix/resident_norm.hpp"

namespace plait::sparse {
namespace {

/// Of `count` elements, in four sums that need not wait for each other.
template <class Sum, class T>
Sum sum_of_squares(const std::byte* data, std::int64_t count) {
  const auto square = [&](std::int64_t i) {
    const Sum element = load<T>(data, i);
    return element * element;
  };
  std::array<Sum, 4> sums{};
  std::int64_t i = 0;
  for (; i + 4 <= count; i += 4)
    sums = {sums[0] + square(i), sums[1] + square(i + 1), sums[2] + square(i + 2), sums[3] + square(i + 3)};
  for (; i < count; ++i) sums[0] += square(i);
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

}  // namespace

std::vector<double> noise(std::int64_t length) {
  std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed): results must repeat
  std::vector<double> numbers(length);
  for (double& number : numbers) number = static_cast<double>(random()) / std::minstd_rand::max() - 0.5;
  return numbers;
}

long double norm_of(const Array& array) {
  if (runtime::space_of(array) != nullptr) return resident_norm(array);
  // Extended precision is slow, so a run is summed in it only if its squares may have left the range of
  // double.
  constexpr std::int64_t kRun = 128;
  return ops::visit_wide_float(array.dtype(), [&]<class T>() {
    long double squares = 0;
    for (std::int64_t first = 0; first < array.size(); first += kRun) {
      const std::byte* data = static_cast<const std::byte*>(array.data()) + first * sizeof(T);
      const std::int64_t count = std::min(kRun, array.size() - first);
      const auto quick = sum_of_squares<double, T>(data, count);
      squares += std::isfinite(quick) && quick > kLeastSafeSquares
                     ? quick
                     : sum_of_squares<long double, T>(data, count);
    }
    return std::sqrt(squares);
  });
}

}  // namespace plait::sparse
