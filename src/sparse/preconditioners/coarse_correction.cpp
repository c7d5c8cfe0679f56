// A preconditioner that each rank builds from its own columns carries nothing from rank to rank, so the
// iterations would grow with their number. A small problem over all ranks makes up for that. Its unknowns are
// groups of the matrix's, the columns of Z (Nicolaides), and every rank holds the inverse of Z'AZ.
#include <fmt/format.h>

#include <numeric>

#include "graph/front_end.hpp"
#include "sparse/preconditioners/aggregation.hpp"
#include "sparse/preconditioners/dense.hpp"
#include "sparse/preconditioners/preconditioner.hpp"

namespace plait::sparse {
namespace {

/// Between all ranks, unless they are more. Inverting so many takes some hundredths of a second.
constexpr std::int64_t kCoarseUnknowns = 256;

/// A row for each unknown, with a 1 in its group's column if it has one.
HostMatrix indicators(std::span<const std::int32_t> groups, std::int64_t count) {
  HostMatrix z{count};
  for (const std::int32_t group : groups) {
    if (group >= 0) z.add(group, 1);
    z.end_row();
  }
  return z;
}

/// Aggregates of aggregates, until there are at most `most`.
Aggregates group(const HostMatrix& a, std::int64_t most, const Workers& workers) {
  Aggregates groups = aggregates_of(a, workers);
  const auto contract = [](const HostMatrix& matrix, const Aggregates& by) {
    const HostMatrix z = indicators(by.of, by.count);
    return multiply(transposed(z), multiply(matrix, z));
  };
  for (HostMatrix coarse = contract(a, groups); groups.count > most;) {
    Aggregates next = aggregates_of(coarse, workers);
    for (std::int32_t& each : next.of) each = each >= 0 ? each : next.count++;
    // What has too few couplings left to shrink is merged as it comes.
    if (2 * next.count > groups.count || next.count < most / 4) {
      std::vector<std::int32_t> order(groups.count);
      std::iota(order.begin(), order.end(), 0);
      std::ranges::stable_sort(order, {}, [&](std::int32_t each) { return next.of[each]; });
      for (std::int64_t i = 0; i < groups.count; ++i)
        next.of[order[i]] = static_cast<std::int32_t>(i * most / groups.count);
      next.count = static_cast<std::int32_t>(most);
    }
    for (std::int32_t& each : groups.of) each = each >= 0 ? next.of[each] : each;
    groups.count = next.count;
    coarse = contract(coarse, next);
  }
  return groups;
}

/// Of the sum of all ranks' `part`.
std::vector<double> inverse_of_total(const HostMatrix& part, Ranks& ranks, DType dtype) {
  const std::int64_t size = part.rows();
  std::vector<double> dense(size * size);
  for (std::int64_t row = 0; row < size; ++row)
    part.for_each_in(row, [&](std::int64_t column, double value) { dense[row * size + column] = value; });
  ranks.all_reduce(dense, Combine::sum);
  HostMatrix total{size};
  for (std::int64_t i = 0; i < size * size; ++i) {
    total.add(i % size, dense[i]);
    if (i % size == size - 1) total.end_row();
  }
  return pseudo_inverse(total, dtype);
}

}  // namespace

Preconditioner with_coarse_correction(Preconditioner own, const Packed& matrix, const Share& share,
                                      Method method, int threads) {
  Ranks& ranks = *share.ranks;
  const HostMatrix a = unpack(matrix);
  Aggregates groups = group(a, std::max<std::int64_t>(1, kCoarseUnknowns / ranks.size()), Workers(threads));
  const std::vector<std::int32_t> counts = ranks.all_gather(groups.count);
  const std::int32_t first = std::reduce(counts.begin(), counts.begin() + ranks.rank());
  const std::int64_t size = std::reduce(counts.begin(), counts.end());
  if (size == 0) return own;
  for (std::int32_t& each : groups.of) each += each >= 0 ? first : 0;

  const HostMatrix z = indicators(groups.of, size);
  const HostMatrix z_of_ghosts = indicators(share.halo.fetch<std::int32_t>(groups.of), size);
  const HostMatrix az = multiply(with_border(a, share), stacked({z, z_of_ghosts}));
  const HostMatrix zt = transposed(z);

  const DType dtype = matrix.dtype();
  const std::size_t inverse = own.arrays.size();
  own.arrays.push_back(to_array(dtype, {size, size}, inverse_of_total(multiply(zt, az), ranks, dtype)));
  const auto hold = [&](const HostMatrix& host) { return own.hold(DeviceMatrix(pack(host, dtype))); };
  // Mandel's balancing, whose second half keeps it symmetric. Tang and others call the rest A-DEF1.
  const auto apply = [inner = own.apply, inverse, z = hold(z), zt = hold(zt), az = hold(az),
                      azt = needs_definite(method) ? std::optional(hold(transposed(az))) : std::nullopt](
                         std::span<const Value> arrays, const Value& r) {
    const graph::Label label(r.script().graph(), "coarse correction");
    const Value coarse = matmul(arrays[inverse], total(zt.times(arrays, r)));
    const Value fine = inner(arrays, r - az.times(arrays, coarse));
    if (!azt) return fine + z.times(arrays, coarse);
    return fine + z.times(arrays, coarse - matmul(arrays[inverse], total(azt->times(arrays, fine))));
  };
  return {own.arrays, apply, true,
          fmt::format("{}{}a coarse problem of {}", own.note, own.note.empty() ? "" : "; ", size)};
}

}  // namespace plait::sparse
