// The private state of a Matrix.
#pragma once

#include "cluster/communicator.hpp"
#include "cluster/entries.hpp"
#include "ranks/blocks.hpp"

namespace plait::cluster {

/// A rank's rows of the caller's vectors are its *home*. It works on the same rows, unless they were moved:
/// by METIS, or to keep the unknowns of a node together.
struct SharedMatrix {
  std::shared_ptr<Ranks> ranks;
  Blocks homes;
  Partition partition;
  /// If rows were moved: the rank that each of the home went to.
  std::vector<std::int32_t> owners;
  /// The ghosts of this halo are the rows that this rank works on.
  std::optional<Halo> moves;
  /// The entries in those rows and the same columns, with the Share that joins them to the rest.
  sparse::Matrix own;
  std::int64_t entries;
  /// Whether the caller's rows were in CSR order, so that bare values are not ambiguous.
  bool takes_bare_values = true;
  std::string name = ranks->name_new("Matrix");

  /// Checks the caller's vectors, and brings their rows to where the work is. `what` names them.
  Array from_home(std::string_view what, const Array& vectors) const;
  /// The same for vectors that have been checked, and may have either precision.
  Array moved(const Array& vectors) const;
  Array to_home(const Array& vectors) const;

  /// As `own`, for other values in the rows of the home.
  sparse::Matrix own_for(Rows rows) const;
  /// The rows of the home, with these values in CSR order.
  Rows rows_with(const Array& values) const;
};

struct Matrix::State : SharedMatrix {};

}  // namespace plait::cluster
