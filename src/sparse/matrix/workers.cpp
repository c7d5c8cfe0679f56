#include "sparse/matrix/workers.hpp"

#include <algorithm>

#include "base/machine.hpp"

namespace plait::sparse {

Workers::Workers(int threads)
    : size_(threads > 0 ? threads : available_cores()), teams_(TeamPool::of_size(size_)) {}

int Workers::parts_of(std::int64_t rows) const {
  constexpr std::int64_t kLeastRows = 256;
  // A part may have scratch as long as a vector, and so many such are about the size of a matrix.
  constexpr int kMostParts = 8;
  return static_cast<int>(std::clamp<std::int64_t>(rows / kLeastRows, 1, std::min(size_, kMostParts)));
}

void Workers::share(std::int64_t rows,
                    const std::function<void(int, std::int64_t, std::int64_t)>& work) const {
  const int parts = parts_of(rows);
  run(parts, [&](std::int64_t part) {
    work(static_cast<int>(part), rows * part / parts, rows * (part + 1) / parts);
  });
}

}  // namespace plait::sparse
