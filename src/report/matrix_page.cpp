#include <algorithm>

#include "base/fail.hpp"
#include "report/figures.hpp"
#include "report/pages.hpp"
#include "report/text.hpp"

namespace plait::report {
namespace {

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
  report::add_matrix(page, matrix, options.facts);
  return page.text();
}

std::string plait::to_html(const sparse::Matrix& matrix, const sparse::Solution& solution,
                           const PageOptions& options) {
  html::Page page = report::new_page(options, "Sparse system");
  report::add_solve(page, matrix, solution, options);
  report::add_matrix(page, matrix, {});
  return page.text();
}
