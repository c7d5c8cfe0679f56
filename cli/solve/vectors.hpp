#pragma once

#include <optional>

#include "cli/commands.hpp"
#include "formats/stored_array.hpp"
#include "plait/cluster.hpp"

namespace plait::cli {

/// The vectors of `plait solve`, in float64 and the shapes that a Solver takes.
class Vectors {
 public:
  Vectors(const Solve& command, const sparse::Matrix& matrix);
  /// Takes only this rank's rows.
  Vectors(const Solve& command, const cluster::Matrix& matrix);

  /// A whole solution, in the shape of the user's right-hand side.
  formats::Numbers present(const Array& x) const;

  Array b;
  std::optional<Array> x0;
  /// The command's options, with the vectors that they name.
  sparse::SolverOptions how;

 private:
  struct MatrixFacts;
  Vectors(const Solve& command, const MatrixFacts& matrix);

  bool is_complex_ = false;
  Shape row_;  // the shape of a row of x, as the user sees it
};

}  // namespace plait::cli
