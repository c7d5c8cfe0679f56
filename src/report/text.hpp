// Text for people, which the pages share with the command line.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "plait/bp.hpp"
#include "plait/nn.hpp"
#include "plait/sparse.hpp"
#include "report/html.hpp"

namespace plait::report {

/// Rows of cells, in columns that line up. Each cell is made printable.
class Table {
 public:
  /// `alignments` has a '<' or '>' for each column.
  explicit Table(std::string alignments) : alignments_(std::move(alignments)) {}

  void add(std::vector<std::string> cells);
  std::string text(std::string_view indent = "") const;

 private:
  std::string alignments_;
  std::vector<std::vector<std::string>> rows_;
};

/// A time for people to read, such as "1.25 ms".
std::string format_seconds(double seconds);

/// A percentage, such as "12.5%".
std::string format_share(double part, double whole);

/// A step's label, with the path that its names share written once, as in "/layer.0/{dense/MatMul + Add}".
std::string abridged(const std::string& label);

/// A port with no open extent.
nn::Port fixed_port(const std::string& name, DType dtype, const Shape& shape);
/// The model's inputs with the shapes that `arrays` give them, and an Engine's outputs.
std::vector<nn::Port> fixed_inputs(const nn::Model& model, const NamedArrays& arrays);
std::vector<nn::Port> fixed_outputs(const Engine& engine);

/// The size of a sparse::Matrix or a cluster::Matrix, such as "4 x 4, 10 entries".
std::string describe_size(std::int64_t rows, std::int64_t cols, bool is_complex, std::int64_t entries);
std::string describe_size(const sparse::Matrix& matrix);
/// The status and the residual.
std::string describe_status(const sparse::Solution& solution, std::optional<double> seconds);
/// The method, preconditioner, status, iterations, residual and note.
std::vector<std::string> cells_of(const sparse::Attempt& attempt);

std::int64_t most_states(const bp::FactorGraph& graph);
/// The graph's size, and what exact marginals would take.
html::Facts describe_graph(const bp::FactorGraph& graph, const bp::ExactCost& cost);
/// A line that says how far the answer can be trusted.
std::string describe_status(const bp::Result& result, bp::Method method, std::optional<double> seconds);
/// One variable's part of a result. The marginals must be float64.
std::span<const double> marginal_of(const bp::FactorGraph& graph, const bp::Result& result,
                                    std::int64_t variable);
std::string assigned_state(const bp::FactorGraph& graph, const bp::Result& result, std::int64_t variable);

}  // namespace plait::report
