#include "sparse/solvers/residuals.hpp"

#include <array>
#include <cmath>

#include "sparse/matrix/columns.hpp"
#include "sparse/matrix/matrix.hpp"
#include "sparse/matrix/padded_rows.hpp"

namespace plait::sparse {
namespace {

/// Subtracts Ax from `rest`, and adds |A||x| to `terms`.
void subtract_product(const Matrix& a, const std::vector<double>& x, std::vector<Extended>& rest,
                      std::vector<double>& terms) {
  const Packed& own = packed_of(a);
  const bool is_zero = std::ranges::all_of(x, [](double element) { return element == 0; });
  ops::visit_wide_float(own.dtype(), [&]<class T>() {
    const T* const values = own.slots.values<T>().data();
    for (std::int64_t block = 0; !is_zero && block < own.pattern->block_count(); ++block) {
      const ops::SlicedPattern::Rows rows(*own.pattern, block);
      // Rows of one length come together, so that the ends of their loops can be predicted.
      for (const std::uint8_t place : own.pattern->rows_by_lane(block)) {
        if (place >= own.pattern->rows_in(block)) break;
        const std::int64_t row = block * ops::SlicedPattern::kBlockRows + place;
        Extended sum = rest[row];
        double size = 0;
        rows.for_each(row, [&](std::int64_t column, std::int64_t slot) {
          sum -= Extended{values[slot]} * x[column];
          size += std::abs(values[slot] * x[column]);
        });
        rest[row] = sum;
        terms[row] += size;
      }
    }
  });
  if (const Share* share = share_of(a)) {
    share->for_each_term(x, [&](std::int64_t row, double value, double element) {
      rest[row] -= Extended{value} * element;
      terms[row] += std::abs(value * element);
    });
  }
}

/// The norm of the equilibrated b, once the values that some rows fix have been moved into the other rows.
Extended scaled_load(const ScaledMatrix& a, const std::vector<double>& b) {
  const Scaling& scaling = *a.scaling;
  std::vector<double> fixed_values(b.size());
  std::ranges::transform(scaling.fixed, b, fixed_values.begin(), std::multiplies());
  std::vector<double> load(b.size());
  if (whole_norm(share_of(a.matrix), norm_of(borrowed(fixed_values))) > 0) {
    fixed_values = with_ghosts(share_of(a.matrix), std::move(fixed_values));
    for_each_row(packed_of(a.matrix), share_of(a.matrix), workers_of(a.matrix), [&](const PaddedRow& row) {
      row.for_each([&](std::int32_t column, double value) {
        load[row.index] += value != 0 ? std::abs(value * fixed_values[column]) : 0;
      });
    });
  }
  return norm_over(share_of(a.matrix), std::ssize(b), [&](std::int64_t i) {
    return scaling.fixed[i] != 0 ? 0 : Extended{scaling.rows[i]} * (std::abs(b[i]) + load[i]);
  });
}

/// The sums of squares behind a Residual.
struct Squares {
  double residual = 0;
  double excess = 0;
  double rhs = 0;
  // In the equilibrated system.
  double scaled = 0;
  double scaled_excess = 0;
  double terms = 0;
  double load = 0;
};

/// The residuals of a block, a few columns at a time.
template <std::int64_t kParts>
class BlockResiduals {
 public:
  BlockResiduals(const ScaledMatrix& a, const Array& b, const Array& x, std::int64_t width,
                 std::span<double> into)
      : scaling_(a.scaling.get()),
        b_(b.values<double>().data()),
        x_(x.values<double>().data()),
        width_(width),
        into_(into) {
    if (scaling_ != nullptr && std::ranges::any_of(scaling_->fixed, [](double each) { return each != 0; }))
      fixed_ = scaling_->fixed.data();
  }

  /// Sets the sums of each column over these rows.
  void add(std::span<const PaddedRow> rows, Squares* sums) const {
    constexpr std::int64_t kColumns = 8;
    std::int64_t column = 0;
    for (; column + kColumns <= width_; column += kColumns) add_columns<kColumns>(rows, column, sums);
    for (; column < width_; ++column) add_columns<1>(rows, column, sums);
  }

 private:
  /// Of a row with x: its product, its magnitudes, and those of the values that other rows fix.
  template <std::int64_t kColumns>
  struct Terms {
    std::array<double, kColumns> products;
    std::array<double, kColumns> sizes;
    std::array<double, kColumns> fixed;
  };

  std::int64_t place(std::uint64_t row, std::int64_t column) const {
    return (row / kParts * width_ + column) * kParts + row % kParts;
  }

  template <std::int64_t kColumns>
  Terms<kColumns> terms_of(const PaddedRow& row, std::int64_t first) const {
    Terms<kColumns> terms{};
    row.for_each([&](std::int32_t other, double value) {
      const double* const x = x_ + place(other, first);
#pragma GCC unroll 8
      for (std::int64_t i = 0; i < kColumns; ++i) {
        terms.products[i] += value * x[i * kParts];
        terms.sizes[i] += std::abs(value * x[i * kParts]);
      }
      if (fixed_ == nullptr || fixed_[other] == 0) return;
      for (std::int64_t i = 0; i < kColumns; ++i)
        terms.fixed[i] += std::abs(value * (fixed_[other] * b_[place(other, first + i)]));
    });
    return terms;
  }

  template <std::int64_t kColumns>
  [[gnu::flatten]] void add_columns(std::span<const PaddedRow> rows, std::int64_t first,
                                    Squares* sums) const {
    std::array<Terms<kColumns>, ops::SlicedPattern::kBlockRows> all_terms;
    for (std::size_t at = 0; at < rows.size(); ++at) all_terms[at] = terms_of<kColumns>(rows[at], first);

    const auto square = [](double value) { return value * value; };
    for (std::int64_t i = 0; i < kColumns; ++i) {
      Squares sum;
      for (std::size_t at = 0; at < rows.size(); ++at) {
        const std::int64_t row = rows[at].index;
        const Terms<kColumns>& terms = all_terms[at];
        const double b = b_[place(row, first + i)];
        const double residual = b - terms.products[i];
        if (!into_.empty()) into_[place(row, first + i)] = residual;
        sum.residual += square(residual);
        sum.rhs += square(b);
        if (scaling_ == nullptr) {
          sum.terms += square(terms.sizes[i]);
          continue;
        }
        const double rounding =
            kRoundingMargin / 2 * epsilon_of(DType::float64) * (terms.sizes[i] + std::abs(b));
        const double excess = std::abs(residual) <= rounding ? 0 : std::abs(residual) + rounding;
        sum.excess += square(excess);
        const bool is_fixed = fixed_ != nullptr && fixed_[row] != 0;
        if (is_fixed && excess == 0) continue;  // such a row is held only to its own size
        const double scale = scaling_->rows[row];
        sum.scaled += square(scale * residual);
        sum.scaled_excess += square(scale * excess);
        sum.terms += square(scale * terms.sizes[i]);
        sum.load += is_fixed ? 0 : square(scale * (std::abs(b) + terms.fixed[i]));
      }
      if (scaling_ == nullptr)
        sum = {sum.residual, sum.residual, sum.rhs, sum.residual, sum.residual, sum.terms, sum.rhs};
      sums[first + i] = sum;
    }
  }

  const Scaling* scaling_;
  const double* fixed_ = nullptr;  // unless some row fixes a value
  const double* b_;
  const double* x_;
  std::int64_t width_;
  std::span<double> into_;
};

}  // namespace

Residual residual_of(const ScaledMatrix& a, const Array& rhs, const Array& x) {
  const Share* share = share_of(a.matrix);
  const std::vector<double> b = to_vector<double>(rhs);
  std::vector<Extended> r(b.begin(), b.end());
  std::vector<double> terms(b.size());
  subtract_product(a.matrix, to_vector<double>(x), r, terms);

  const double epsilon = epsilon_of(x.dtype());
  const auto norm = [&](const auto& element) { return norm_over(share, std::ssize(b), element); };
  const Extended b_norm = norm([&](std::int64_t i) { return b[i]; });
  const double relative = quotient(norm([&](std::int64_t i) { return r[i]; }), b_norm);
  if (!a.scaling) {
    const double rounding = epsilon * quotient(norm([&](std::int64_t i) { return terms[i]; }), b_norm);
    return {{r.begin(), r.end()}, relative, relative, relative, relative, rounding};
  }

  const Extended load = scaled_load(a, b);
  std::vector<Extended> tolerances(b.size());
  for (std::size_t i = 0; i < b.size(); ++i)
    tolerances[i] = std::max<Extended>(load / a.scaling->rows[i], std::abs(b[i]));
  const auto scaled = [&](const auto& element) {
    return static_cast<double>(norm([&](std::int64_t i) {
      const Extended top = element(i);
      return top == 0 ? 0 : top / tolerances[i];
    }));
  };
  const auto excess = [&](std::int64_t i) {
    return std::abs(r[i]) <= kRoundingMargin * epsilon * (terms[i] + std::abs(b[i])) ? 0 : r[i];
  };
  return {{r.begin(), r.end()},
          relative,
          scaled([&](std::int64_t i) { return r[i]; }),
          quotient(norm(excess), b_norm),
          scaled(excess),
          epsilon * scaled([&](std::int64_t i) { return terms[i]; })};
}

std::vector<Residual> quick_residuals(const ScaledMatrix& a, const Array& b, const Array& x,
                                      std::int64_t width, const Workers& workers, std::span<double> into) {
  const std::int64_t blocks = packed_of(a.matrix).pattern->block_count();
  std::vector<Squares> sums(blocks * width);
  const auto add_all = [&](const auto& residuals) {
    for_each_row_block(packed_of(a.matrix), nullptr, workers, [&](std::span<const PaddedRow> rows) {
      residuals.add(rows, sums.data() + rows[0].index / ops::SlicedPattern::kBlockRows * width);
    });
  };
  if (a.matrix.is_complex()) {
    add_all(BlockResiduals<2>(a, b, x, width, into));
  } else {
    add_all(BlockResiduals<1>(a, b, x, width, into));
  }

  std::vector<Residual> residuals;
  for (std::int64_t column = 0; column < width; ++column) {
    const auto total = [&](double Squares::*which) {
      double sum = 0;
      for (std::int64_t block = 0; block < blocks; ++block) sum += sums[block * width + column].*which;
      return sum;
    };
    const auto ratio = [&](double Squares::*top, double Squares::*bottom) {
      const double divisor = total(bottom);
      return divisor > 1e100 * kLeastSafeSquares && divisor < HUGE_VAL ? std::sqrt(total(top) / divisor)
                                                                       : NAN;
    };
    if (total(&Squares::rhs) == 0 &&
        norm_of(Columns(b, width, Access::impl(a.matrix).parts(), column).read()) == 0) {
      residuals.push_back({});
      continue;
    }
    residuals.push_back({{},
                         ratio(&Squares::residual, &Squares::rhs),
                         ratio(&Squares::scaled, &Squares::load),
                         ratio(&Squares::excess, &Squares::rhs),
                         ratio(&Squares::scaled_excess, &Squares::load),
                         epsilon_of(DType::float64) * ratio(&Squares::terms, &Squares::load)});
  }
  return residuals;
}

}  // namespace plait::sparse
