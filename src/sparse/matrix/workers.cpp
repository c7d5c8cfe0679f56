#include "sparse/matrix/workers.hpp"

#include <algorithm>

#include "base/machine.hpp"

namespace plait::sparse {

Workers::Workers(int threads) : size_(thread_count(threads)), teams_(TeamPool::of_size(size_)) {}

int Workers::parts_of(std::int64_t rows) const {
  constexpr std::int64_t kLeastRows = 256;
  // A part may have scratch as long as a vector, and so many such are about the size of a matrix.
  constexpr int kMostParts = 8;
  return static_cast<int>(std::clamp<std::int64_t>(rows / kLeastRows, 1, std::min(size_, kMostParts)));
}

std::vector<std::int64_t> Workers::cuts_of(std::int64_t rows) const {
  const int parts = parts_of(rows);
  std::vector<std::int64_t> cuts(parts + 1);
  for (int part = 0; part <= parts; ++part) cuts[part] = rows * part / parts;
  return cuts;
}

void Workers::share(std::int64_t rows,
                    const std::function<void(int, std::int64_t, std::int64_t)>& work) const {
  const std::vector<std::int64_t> cuts = cuts_of(rows);
  run(std::ssize(cuts) - 1,
      [&](std::int64_t part) { work(static_cast<int>(part), cuts[part], cuts[part + 1]); });
}

}  // namespace plait::sparse
