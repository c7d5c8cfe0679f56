#include <algorithm>
#include <complex>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "report/figures.hpp"
#include "report/pages.hpp"
#include "report/text.hpp"
#include "sparse/solvers/outlook.hpp"

namespace plait::report {
namespace {

std::string describe_symmetry(const sparse::Csr& csr, bool is_complex) {
  if (csr.rows != csr.cols) return "no: it is not square";
  const std::span starts = csr.row_starts.values<std::int64_t>();
  const std::span columns = csr.columns.values<std::int32_t>();
  const auto part = [&](std::int64_t i) { return load_as<double>(csr.values.dtype(), csr.values.data(), i); };
  const auto value = [&](std::int64_t i) {
    return is_complex ? std::complex(part(2 * i), part(2 * i + 1)) : std::complex(part(i));
  };
  // Each pair is judged by itself, so that the units of other rows hide nothing.
  const double rounding = csr.values.dtype() == DType::float32 ? 1e-6 : 1e-13;
  bool is_mirrored = true;
  double skew = 0;
  double hermitian_skew = 0;
  for (std::int64_t row = 0; row < csr.rows; ++row) {
    for (std::int64_t i = starts[row]; i < starts[row + 1]; ++i) {
      const auto end = columns.begin() + starts[columns[i] + 1];
      const auto found = std::lower_bound(columns.begin() + starts[columns[i]], end, row);
      const bool has_mirror = found != end && *found == row;
      const std::complex mirror = has_mirror ? value(found - columns.begin()) : 0.0;
      const double size = std::max(std::abs(value(i)), std::abs(mirror));
      if (!std::isfinite(size)) return "unknown: some entries are not finite";
      if (size == 0) continue;
      is_mirrored = is_mirrored && has_mirror;
      skew = std::max(skew, std::abs(value(i) - mirror) / size);
      hermitian_skew = std::max(hermitian_skew, std::abs(value(i) - std::conj(mirror)) / size);
    }
  }
  const double least = std::min(skew, hermitian_skew);
  if (least > rounding) return is_mirrored ? "no, but its pattern is" : "no";
  const char* const kind = hermitian_skew <= rounding ? "Hermitian" : "complex symmetric, not Hermitian";
  return fmt::format("{}{}", is_complex ? kind : "yes", least > 0 ? ", to rounding" : "");
}

std::string describe_auto(const sparse::Matrix& matrix) {
  std::vector<std::string> names;
  try {
    for (const auto& [method, precond] : sparse::automatic_choices(matrix)) {
      names.emplace_back(to_string(method));
      if (precond != sparse::Precond::none) names.back() += fmt::format(" with {}", to_string(precond));
    }
  } catch (const InputError& error) {
    return fmt::format("nothing: {}", error.what());
  }
  if (names.size() == 1) return names[0];
  return fmt::format("{}; and if need be {}", names[0], fmt::join(names.begin() + 1, names.end(), ", "));
}

void add_matrix(html::Page& page, const sparse::Matrix& matrix, const html::Facts& given) {
  const sparse::Csr csr = matrix.to_csr();
  const std::span starts = csr.row_starts.values<std::int64_t>();
  const std::span columns = csr.columns.values<std::int32_t>();
  Pattern pattern(csr.rows, csr.cols);
  std::vector<std::int64_t> lengths(csr.rows);
  std::int64_t below = 0;
  std::int64_t above = 0;
  for (std::int64_t row = 0; row < csr.rows; ++row) {
    lengths[row] = starts[row + 1] - starts[row];
    for (const std::int32_t column : columns.subspan(starts[row], lengths[row])) {
      pattern.add(row, column);
      below = std::max(below, row - column);
      above = std::max(above, column - row);
    }
  }
  page.heading("Matrix");
  page.facts(
      with_given({{"size", describe_size(matrix)},
                  {"symmetric", describe_symmetry(csr, matrix.is_complex())},
                  {"bandwidth", fmt::format("{} below the diagonal, and {} above", below, above)},
                  {"norms", fmt::format("1: {:.6g}; infinity: {:.6g}; Frobenius: {:.6g}", matrix.l1_norm(),
                                        matrix.linfty_norm(), matrix.frobenius_norm())},
                  {"chosen format", matrix.describe()}},
                 given));
  page.figures({pattern.draw("Pattern"), draw_histogram("Lengths of the rows", "rows", "entries", lengths)});
}

void add_solve(html::Page& page, const sparse::Matrix& matrix, const sparse::Solution& solution,
               const PageOptions& options) {
  std::vector<html::Row> rows;
  std::vector<Curve> curves;
  for (const sparse::Attempt& attempt : solution.attempts) {
    rows.emplace_back();
    for (const std::string& cell : cells_of(attempt)) rows.back().push_back({cell});
    curves.push_back(
        {fmt::format("{}, {}", to_string(attempt.method), to_string(attempt.precond)), attempt.history});
  }
  page.heading("Solve");
  page.facts(with_given({{"status", describe_status(solution, options.seconds)}}, options.facts));
  page.table("<<<>><", {"method", "precond", "status", "iterations", "residual", "note"}, rows);
  page.figures({draw_convergence(matrix.m() == matrix.n() ? "relative residual" : "|A'(b - Ax)| / |A'b|",
                                 curves, options.tolerance)});
}

}  // namespace
}  // namespace plait::report

std::string plait::to_html(const sparse::Matrix& matrix, const PageOptions& options) {
  html::Page page = report::new_page(options, "Sparse matrix");
  report::add_matrix(page, matrix,
                     report::with_given({{"auto would try", report::describe_auto(matrix)}}, options.facts));
  return page.text();
}

std::string plait::to_html(const sparse::Matrix& matrix, const sparse::Solution& solution,
                           const PageOptions& options) {
  html::Page page = report::new_page(options, "Sparse system");
  report::add_solve(page, matrix, solution, options);
  report::add_matrix(page, matrix, {});
  return page.text();
}
