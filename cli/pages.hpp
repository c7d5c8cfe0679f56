// The parts of the pages that --html writes.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "console.hpp"
#include "factor_graph.hpp"
#include "formats/html.hpp"
#include "plait/bp.hpp"
#include "plait/nn.hpp"
#include "plait/sparse.hpp"

namespace plait::cli {

/// Writes the page, and says so in `result`.
void write_page(const html::Page& page, const std::filesystem::path& path, Result& result);

/// The graph before and after fusion, each step against the roofline, and the arena. It runs `engine`, which
/// is the model's, bound to `inputs`.
void add_network(html::Page& page, const nn::Model& model, const NamedArrays& inputs, Engine& engine,
                 const Options& options);
/// Its pattern and format.
void add_matrix(html::Page& page, const sparse::Matrix& matrix);
/// Its size and the cost of exact inference, which are `facts`, and its structure, which is read from
/// `file` again.
void add_structure(html::Page& page, const bp::FactorGraph& graph, const html::Facts& facts,
                   const std::filesystem::path& file);
/// Each variable's marginals or likeliest state.
void add_variables(html::Page& page, const bp::FactorGraph& graph, const bp::Result& result,
                   std::span<const std::int64_t> variables);

/// Counts the entries of a matrix in a grid that is small enough to draw.
class Pattern {
 public:
  Pattern(std::int64_t rows, std::int64_t cols);

  void add(std::int64_t row, std::int64_t column) { ++counts_[row / side_ * across_ + column / side_]; }
  html::Figure draw(std::string_view title) const;

 private:
  std::int64_t rows_;
  std::int64_t cols_;
  std::int64_t side_;  // of a cell
  std::int64_t across_;
  std::vector<std::int64_t> counts_;
};

/// How many `things` have each size.
html::Figure draw_histogram(std::string_view title, std::string_view things, std::string_view size,
                            const std::vector<std::int64_t>& sizes);

struct Curve {
  std::string name;
  std::vector<html::Point> points;  ///< An iteration, and what is held against the tolerance there.
};

html::Figure draw_convergence(std::string_view measure, const std::vector<Curve>& curves, double tolerance);

}  // namespace plait::cli
