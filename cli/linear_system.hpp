#pragma once

#include <optional>

#include "commands.hpp"
#include "formats/stored_array.hpp"
#include "plait/sparse.hpp"

namespace plait::cli {

/// The files of `plait solve`, in float64 and the shapes that a Solver takes.
struct LinearSystem {
  explicit LinearSystem(const Solve& command);

  /// A solution in the shape of the user's right-hand side.
  formats::Numbers present(const Array& x) const;

  sparse::Matrix matrix;
  Array b;
  std::optional<Array> x0;

 private:
  bool is_complex_ = false;
  Shape shape_;  // of x, for the user
};

}  // namespace plait::cli
