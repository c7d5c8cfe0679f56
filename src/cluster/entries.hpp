// A rank's entries of a matrix, by the rows and columns of the whole. All calls are collective.
#pragma once

#include <filesystem>

#include "formats/matrix_market.hpp"
#include "plait/sparse.hpp"
#include "ranks/blocks.hpp"

namespace plait::cluster {

using Entries = formats::MatrixMarket;

/// The entries in this rank's block of rows.
struct Rows {
  Blocks blocks;
  Entries entries;
};

Rows rows_from(Ranks& ranks, const sparse::Csr& csr);
Rows rows_from(Ranks& ranks, const std::filesystem::path& file);

/// Gives each of this rank's rows to the rank that `owners` names for it, and numbers rows and columns anew
/// so that they are in blocks again. Returns the Halo whose ghosts are the new rows, and stand for the old.
Halo move_rows(Ranks& ranks, Rows& rows, std::span<const std::int32_t> owners);

}  // namespace plait::cluster
