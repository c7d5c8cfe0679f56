#include "sparse/multigrid/coarsening.hpp"

#include <atomic>
#include <cmath>

#include "sparse/matrix/row_sums.hpp"

namespace plait::sparse {
namespace {

/// Over the radius, this damping leaves the prolongation the least energy.
constexpr double kDamping = 4.0 / 3;
/// An aggregate drops a mode if this share of its square is all that the earlier ones leave, as when a line
/// of nodes cannot turn about itself.
constexpr double kLeastIndependence = 1e-12;

/// Within each aggregate the modes are QR, where Q is orthonormal. R is then the modes of the next level, and
/// the modes times its inverse are the tentative prolongation.
struct Bases {
  Bases(const Distributed& a, const Modes& modes, const Aggregation& aggregation) {
    const int count = modes.count;
    std::vector<double> grams(aggregation.aggregates->size() * count * count);
    with_extent(count, [&, size = a.rows.height, of = aggregation.of.data() + a.columns->offset()](auto k) {
      for (std::int64_t node = 0; node < a.rows.rows(); ++node) {
        for (int i = 0; of[node] >= 0 && i < size; ++i) {
          const double* const row = &modes.values[(node * size + i) * k];
          add_product(k, One(), k, row, row, &grams[std::int64_t{of[node]} * k * k]);
        }
      }
    });
    factors = aggregation.aggregates->summed(std::move(grams), count * count);
    inverses.resize(factors.size());
    for (std::size_t at = 0; at < factors.size(); at += count * count)
      factorize(count, &factors[at], &inverses[at]);
    inverses = aggregation.aggregates->extended(std::move(inverses), count * count);
  }

  /// Cholesky's method, column by column, from the Gram matrix in `r`.
  static void factorize(int k, double* r, double* inverse) {
    for (int j = 0; j < k; ++j) {
      const double square = r[j * k + j];
      for (int i = 0; i <= j; ++i) {
        for (int m = 0; m < i; ++m) r[i * k + j] -= r[m * k + i] * r[m * k + j];
        if (i == j) break;
        r[i * k + j] *= inverse[i * k + i];
        r[j * k + i] = 0;
      }
      const bool is_kept = r[j * k + j] > kLeastIndependence * square;
      r[j * k + j] = is_kept ? std::sqrt(r[j * k + j]) : 0;
      inverse[j * k + j] = is_kept ? 1 / r[j * k + j] : 0;
      for (int i = 0; i < j; ++i) {
        for (int m = i; m < j; ++m)
          inverse[i * k + j] -= inverse[i * k + m] * r[m * k + j] * inverse[j * k + j];
      }
    }
  }

  std::vector<double> factors;   ///< Of the rank's own aggregates.
  std::vector<double> inverses;  ///< Of all that it refers to.
};

// One damped Jacobi step smooths the tentative prolongation. A weak neighbour counts as a member of the
// node's own aggregate, which keeps the result sparse and still reproduces the modes.
HostMatrix prolongation(const Distributed& a, const Relaxation& relaxation, const Modes& modes,
                        const Aggregation& aggregation, const Bases& bases, double damping,
                        const Workers& workers) {
  const HostMatrix& rows = a.rows;
  const std::vector<double> all_modes = a.columns->extended(modes.values, rows.height * modes.count);
  const HostMatrix form{.cols = aggregation.aggregates->size(), .height = rows.height, .width = modes.count};
  const auto append = [&](HostMatrix& p, std::int64_t first, std::int64_t end) {
    with_extents(form.height, form.width, [&, of = aggregation.of.data()](auto size, auto k) {
      RowSums sums(form.cols, area(size, k));
      Block smoothed(size, k);
      for (std::int64_t node = first; node < end; ++node) {
        const std::int64_t column = node + a.columns->offset();
        if (of[column] < 0) {
          p.end_row();
          continue;
        }
        sums[of[column]];
        for (std::int64_t at = rows.starts[node]; damping > 0 && at < rows.starts[node + 1]; ++at) {
          const std::int64_t other = rows.columns[at];
          const std::int32_t aggregate = of[aggregation.strengths[at] > 0 ? other : column];
          if (aggregate < 0) continue;
          add_product(size, size, k, &rows.values[at * size * size], &all_modes[other * size * k],
                      sums[aggregate]);
        }
        sums.append_to(p);
        for (std::int64_t at = p.starts.end()[-2]; at < p.entries(); ++at) {
          double* const block = &p.values[at * size * k];
          smoothed.clear();
          add_product(size, size, k, &relaxation.inverse.values[node * size * size], block, smoothed.data());
          const double own = p.columns[at] == of[column] ? 1 : 0;
          for (int i = 0; i < size * k; ++i) {
            smoothed[i] = own * all_modes[column * size * k + i] - damping * smoothed[i];
            block[i] = 0;
          }
          add_product(size, k, k, smoothed.data(), &bases.inverses[std::int64_t{p.columns[at]} * k * k],
                      block);
        }
      }
    });
  };
  return by_rows(form, rows.rows(), rows.entries(), workers, append);
}

/// RAP, unless it would cost more than `most_work` products of blocks, or have more than `most_entries`. Each
/// row of RA is multiplied by P while it is in the cache, and never stored.
std::optional<HostMatrix> galerkin_product(const HostMatrix& r, const HostMatrix& a, const HostMatrix& p,
                                           double most_work, double most_entries, const Workers& workers) {
  std::atomic<std::int64_t> all_work = 0;
  const auto is_within = [&](std::int64_t work, const HostMatrix& product) {
    return static_cast<double>(work) <= most_work && static_cast<double>(product.entries()) <= most_entries;
  };
  const auto append = [&](HostMatrix& coarse, std::int64_t first, std::int64_t end) {
    with_extents(p.height, p.width, [&](auto size, auto k) {
      RowSums half(a.cols, area(k, size));
      RowSums whole(p.cols, area(k, k));
      std::int64_t work = 0;
      for (std::int64_t row = first; row < end && is_within(work, coarse); ++row) {
        for (std::int64_t at = r.starts[row]; at < r.starts[row + 1]; ++at)
          work += half.add_row(k, size, size, &r.values[at * k * size], a, r.columns[at]);
        half.drain(
            [&](std::int32_t fine, const double* sum) { work += whole.add_row(k, size, k, sum, p, fine); });
        whole.append_to(coarse);
      }
      all_work += work;
    });
  };
  HostMatrix product = by_rows({.cols = p.cols, .height = p.width, .width = p.width}, r.rows(),
                               a.entries() / p.width * p.height, workers, append);
  return is_within(all_work, product) ? std::optional(std::move(product)) : std::nullopt;
}

}  // namespace

std::optional<Coarsening> coarsen(const Distributed& a, const Relaxation& relaxation, const Modes& modes,
                                  const Aggregation& aggregation, bool is_smoothed, const Workers& workers) {
  Bases bases(a, modes, aggregation);
  HostMatrix p = prolongation(a, relaxation, modes, aggregation, bases,
                              is_smoothed ? kDamping / relaxation.radius : 0, workers);
  HostMatrix r = transposed(p, workers);
  const Distribution& nodes = a.columns->distribution();
  const std::optional<Distributed> with_ghosts =
      nodes.ranks() != nullptr ? std::optional(extended(*a.columns, {p, aggregation.aggregates}))
                               : std::nullopt;

  // In a graph where everything is a few steps from everything, smoothing makes the next level dense. Without
  // it, no level can have more entries than the last. A 3-D mesh takes about 10 products for each entry.
  const double entries = is_smoothed ? nodes.max(static_cast<double>(a.rows.entries())) : HUGE_VAL;
  std::optional<HostMatrix> product =
      galerkin_product(r, a.rows, with_ghosts ? with_ghosts->rows : p, 80 * entries, 2 * entries, workers);
  if (!nodes.all(product.has_value())) return std::nullopt;
  Distributed coarse =
      summed(*aggregation.aggregates,
             {std::move(*product), with_ghosts ? with_ghosts->columns : aggregation.aggregates});
  return Coarsening{std::move(p), std::move(r), std::move(coarse), {modes.count, std::move(bases.factors)}};
}

}  // namespace plait::sparse
