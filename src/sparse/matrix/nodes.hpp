// The nodes of a system of equations: runs of consecutive unknowns, such as the three displacements of a
// point, whose entries form dense blocks.
#pragma once

#include <array>

#include "sparse/matrix/distributed.hpp"
#include "sparse/matrix/small_blocks.hpp"

namespace plait::sparse {

/// Finds the size of the nodes from a sample of the pattern.
class NodeSample {
 public:
  /// For the rank's rows of a square matrix.
  explicit NodeSample(Distribution rows);

  /// Rows and columns are global.
  bool wants(std::int64_t row) const { return (row / kRun & stride_mask_) == 0; }
  void add(std::int64_t row, std::int32_t column) { entries_.emplace_back(row, column); }

  /// The largest size for which a node's rows mostly touch the same nodes, and fill their blocks. Collective.
  int node_size();

 private:
  static constexpr std::array kSizes = {6, 5, 4, 3, 2};
  /// So many rows are whole nodes of any of those sizes.
  static constexpr std::int64_t kRun = 60;

  Distribution rows_;
  std::int64_t stride_mask_;
  std::vector<std::pair<std::int64_t, std::int32_t>> entries_;
};

/// It is 1 unless each rank has whole nodes. Collective.
int node_size_of(const Packed& own, const Share* share);
/// `rows` have global columns.
int node_size_of(const HostMatrix& rows, const Distribution& distribution);

/// A matrix of scalars as one of square blocks, with zeros where it has no entries.
HostMatrix in_blocks(HostMatrix scalars, int size, const Workers& workers);

}  // namespace plait::sparse
