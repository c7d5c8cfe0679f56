#include "cluster/entries.hpp"

#include "base/digest.hpp"
#include "base/element.hpp"
#include "base/fail.hpp"
#include "sparse/matrix/import.hpp"

namespace plait::cluster {
namespace {

void check_square(std::int64_t rows, std::int64_t cols) {
  if (rows != cols)
    fail("only a square matrix can be solved across ranks, and this is {}x{}; use one process", rows, cols);
}

/// Sends the entries to the owners of their rows. It sends one list at a time, to save memory.
void send_home(Ranks& ranks, const Blocks& blocks, Entries& entries) {
  const std::vector<std::int32_t> owners = blocks.owners(entries.row_indices);
  entries.values = scatter<double>(ranks, owners, entries.values, entries.is_complex ? 2 : 1);
  entries.columns = scatter<std::int32_t>(ranks, owners, entries.columns);
  entries.row_indices = scatter<std::int32_t>(ranks, owners, entries.row_indices);
}

/// The reader has checked each part by itself, but an entry and its mirror may be in two.
void check_one_triangle(Ranks& ranks, const Blocks& blocks, const formats::MatrixMarketPart& part,
                        const std::filesystem::path& file) {
  const std::span rows = std::span(part.matrix.row_indices).first(part.listed);
  const std::span columns = std::span(part.matrix.columns).first(part.listed);
  const bool lists_above = ranks.any(!std::ranges::equal(rows, columns, std::greater_equal()));
  const bool lists_below = ranks.any(!std::ranges::equal(rows, columns, std::less_equal()));
  if (!lists_above || !lists_below) return;

  std::vector<std::int32_t> owners(part.listed);
  for (std::size_t i = 0; i < owners.size(); ++i) owners[i] = blocks.owner(std::max(rows[i], columns[i]));
  const std::vector<std::int32_t> met_rows = scatter(ranks, owners, rows);
  formats::check_one_triangle(file, met_rows, scatter(ranks, owners, columns));
}

formats::MatrixMarketPart read_own_part(Ranks& ranks, const std::filesystem::path& path) {
  const MappedFile file(path);
  ranks.expect_same(fmt::format("contents of {}", path.string()), fingerprint(file));
  return formats::read_matrix_market_part(formats::TextFile(file), ranks.rank(), ranks.size());
}

}  // namespace

Rows rows_from(Ranks& ranks, const sparse::Csr& csr) {
  sparse::check_form(csr);
  const bool is_complex = csr.values.shape().size() > 1;
  ranks.expect_same("kind of rows", fmt::format("{} columns of {}{}", csr.cols, is_complex ? "complex " : "",
                                                csr.values.dtype()));
  const Blocks blocks(ranks, csr.rows);
  check_square(blocks.total(), csr.cols);

  Entries entries{csr.cols,
                  csr.cols,
                  is_complex,
                  {},
                  to_vector<std::int32_t>(csr.columns),
                  to_vector<double>(csr.values)};
  entries.row_indices.reserve(entries.columns.size());
  for (std::int64_t row = 0; row < csr.rows; ++row) {
    entries.row_indices.resize(load_as<std::int64_t>(csr.row_starts.dtype(), csr.row_starts.data(), row + 1),
                               static_cast<std::int32_t>(blocks.first(ranks.rank()) + row));
  }
  return {blocks, std::move(entries)};
}

Rows rows_from(Ranks& ranks, const std::filesystem::path& file) {
  formats::MatrixMarketPart part = read_own_part(ranks, file);
  with_context([&] { return file.string(); }, [&] { check_square(part.matrix.rows, part.matrix.cols); });
  if (const std::int64_t listed = ranks.count(part.listed); listed != part.declared)
    fail("{}: the file has {} entries, but its size line declares {}", file.string(), listed, part.declared);
  const Blocks blocks(part.matrix.rows, ranks.size());
  if (part.has_symmetry) check_one_triangle(ranks, blocks, part, file);
  send_home(ranks, blocks, part.matrix);
  return {blocks, std::move(part.matrix)};
}

Halo move_rows(Ranks& ranks, Rows& rows, std::span<const std::int32_t> owners) {
  auto& [blocks, entries] = rows;
  const std::int64_t first = blocks.first(ranks.rank());
  Halo moves =
      blocks.halo(ranks, scatter<std::int32_t>(ranks, owners, consecutive(first, std::ssize(owners))));
  const Blocks moved(ranks, moves.ghost_count());

  std::vector<std::int32_t> new_rows(owners.size());
  moves.add_back<std::int32_t>(consecutive(moved.first(ranks.rank()), moves.ghost_count()), new_rows);
  const std::vector<std::int32_t> new_columns =
      blocks.halo(ranks, compact(entries.columns)).fetch<std::int32_t>(new_rows);
  for (std::int32_t& row : entries.row_indices) row = new_rows[row - first];
  for (std::int32_t& column : entries.columns) column = new_columns[column];
  blocks = moved;
  send_home(ranks, blocks, entries);
  return moves;
}

}  // namespace plait::cluster
