// The private state of a Matrix.
#pragma once

#include "cluster/blocks.hpp"
#include "cluster/communicator.hpp"

namespace plait::cluster {

/// A rank's rows of the caller's vectors are its *home*. It works on the same rows, unless METIS has moved
/// them.
struct SharedMatrix {
  std::shared_ptr<Ranks> ranks;
  Blocks homes;
  /// The ghosts of this halo are the rows that this rank works on.
  std::optional<Halo> moves;
  /// The entries in those rows and the same columns, with the Share that joins them to the rest.
  sparse::Matrix own;
  std::int64_t entries;
  std::string name = ranks->name_new("Matrix");

  /// Checks the caller's vectors, and brings their rows to where the work is. `what` names them.
  Array from_home(std::string_view what, const Array& vectors) const;
  Array to_home(const Array& vectors) const;
};

struct Matrix::State : SharedMatrix {};

}  // namespace plait::cluster
