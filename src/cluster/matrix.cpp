#include "cluster/matrix.hpp"

#include "base/fail.hpp"
#include "base/float_mode.hpp"
#include "base/shape.hpp"
#include "cluster/entries.hpp"
#include "cluster/partition.hpp"
#include "graph/front_end.hpp"
#include "sparse/matrix/matrix.hpp"
#include "sparse/matrix/nodes.hpp"

namespace plait::cluster {
namespace {

/// The values are checked before they move, so that a refusal has the caller's row and column numbers.
void check_values(const Entries& entries, DType dtype) {
  const double most =
      dtype == DType::float32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
  const auto found =
      std::ranges::find_if(entries.values, [&](double value) { return !(std::abs(value) <= most); });
  if (found == entries.values.end()) return;
  const std::int64_t entry = (found - entries.values.begin()) / (entries.is_complex ? 2 : 1);
  fail("the matrix has {} in row {} and column {}, counting from 0; a solver needs finite entries of {}",
       *found, entries.row_indices[entry], entries.columns[entry], dtype);
}

/// Leaves `entries` with those in the columns from `first` to `end`, counting from there. Returns the others,
/// whose rows count likewise.
Entries split_off_border(Entries& entries, std::int64_t first, std::int64_t end) {
  const std::size_t parts = entries.is_complex ? 2 : 1;
  Entries border{0, 0, entries.is_complex, {}, {}, {}};
  std::size_t kept = 0;
  for (std::size_t i = 0; i < entries.columns.size(); ++i) {
    const auto row = static_cast<std::int32_t>(entries.row_indices[i] - first);
    const std::int32_t column = entries.columns[i];
    const std::span value = std::span(entries.values).subspan(i * parts, parts);
    if (column >= first && column < end) {
      entries.row_indices[kept] = row;
      entries.columns[kept] = static_cast<std::int32_t>(column - first);
      for (std::size_t part = 0; part < parts; ++part) entries.values[kept * parts + part] = value[part];
      ++kept;
    } else {
      border.row_indices.push_back(row);
      border.columns.push_back(column);
      border.values.insert(border.values.end(), value.begin(), value.end());
    }
  }
  entries.rows = entries.cols = end - first;
  entries.row_indices.resize(kept);
  entries.columns.resize(kept);
  entries.values.resize(kept * parts);
  return border;
}

/// In the real equivalent of a complex matrix, each number becomes two.
template <class Index>
std::vector<Index> in_real_terms(std::span<const std::int32_t> numbers, std::int64_t parts) {
  std::vector<Index> real(numbers.size() * parts);
  for (std::size_t i = 0; i < real.size(); ++i)
    real[i] = static_cast<Index>(numbers[i / parts] * parts + i % parts);
  return real;
}

sparse::Matrix own_matrix(const std::shared_ptr<Ranks>& ranks, Rows rows, DType dtype,
                          const Options& options) {
  auto& [blocks, entries] = rows;
  const std::int64_t parts = entries.is_complex ? 2 : 1;
  sparse::check_extents(parts * blocks.total(), parts * blocks.total());
  Entries border = split_off_border(entries, blocks.first(ranks->rank()), blocks.first(ranks->rank() + 1));
  const std::vector<std::int32_t> border_rows = compact(border.row_indices);
  const std::vector<std::int32_t> ghosts = compact(border.columns);
  border.rows = std::ssize(border_rows);
  border.cols = std::ssize(ghosts);

  const auto share = std::make_shared<const sparse::Share>(sparse::Share{
      ranks, parts * blocks.total(),
      Blocks(*ranks, parts * entries.rows).halo(*ranks, in_real_terms<std::int32_t>(ghosts, parts)),
      sparse::DeviceMatrix(sparse::import(border, dtype, options).packed),
      in_real_terms<std::int64_t>(border_rows, parts)});
  return sparse::Access::with_share(sparse::import(entries, dtype, options), share, options);
}

int node_size_of(Ranks& ranks, const Rows& rows) {
  sparse::NodeSample sample({&ranks, rows.blocks.count(ranks.rank())});
  const Entries& entries = rows.entries;
  for (std::size_t i = 0; i < entries.columns.size(); ++i) {
    if (sample.wants(entries.row_indices[i])) sample.add(entries.row_indices[i], entries.columns[i]);
  }
  return sample.node_size();
}

SharedMatrix share_out(const std::shared_ptr<Ranks>& ranks, Rows rows, DType dtype, Partition partition,
                       const Options& options) {
  const FloatMode mode(false);
  graph::check_options(options);
  ranks->expect_same("type", to_string(dtype));
  check_values(rows.entries, dtype);
  const Blocks homes = rows.blocks;
  // Multigrid needs all the unknowns of a node on one rank, so they follow the first.
  const int node_size = node_size_of(*ranks, rows);
  std::vector<std::int32_t> owners;
  auto chosen = repartition(*ranks, homes, rows.entries.row_indices, rows.entries.columns, partition,
                            options.max_memory);
  const bool splits_nodes = ranks->any(homes.count(ranks->rank()) % node_size != 0);
  if (chosen) {
    for (std::size_t row = 0; row < chosen->size(); ++row) (*chosen)[row] = (*chosen)[row - row % node_size];
    owners = scatter<std::int32_t>(*ranks, homes.owners(consecutive(0, std::ssize(*chosen))), *chosen);
  } else if (splits_nodes) {
    for (const std::int32_t row : consecutive(homes.first(ranks->rank()), homes.count(ranks->rank())))
      owners.push_back(homes.owner(row - row % node_size));
  }
  std::optional<Halo> moves;
  if (chosen || splits_nodes) moves = move_rows(*ranks, rows, owners);
  const sparse::Matrix own = own_matrix(ranks, std::move(rows), dtype, for_one_of(*ranks, options));
  const std::int64_t in_border = sparse::share_of(own)->border.pattern->entries / (own.is_complex() ? 4 : 1);
  return {ranks,
          homes,
          chosen ? Partition::metis : Partition::blocks,
          std::move(owners),
          std::move(moves),
          own,
          ranks->count(own.n_nonzero_elements() + in_border)};
}

/// Whether the entries of each row ascend.
bool is_in_csr_order(const Entries& entries) {
  for (std::size_t i = 1; i < entries.columns.size(); ++i) {
    if (entries.row_indices[i] == entries.row_indices[i - 1] && entries.columns[i] <= entries.columns[i - 1])
      return false;
  }
  return true;
}

std::int64_t row_size(const Array& vectors) { return element_count(splice(vectors.shape(), 0, 1, {})); }

}  // namespace

Array SharedMatrix::from_home(std::string_view what, const Array& vectors) const {
  const std::int64_t length = homes.count(ranks->rank());
  const std::int64_t axes = std::ssize(vectors.shape()) - (own.is_complex() ? 1 : 0);
  if (vectors.dtype() != own.dtype() || axes < 1 || axes > 2 || vectors.shape()[0] != length ||
      (own.is_complex() && vectors.shape().back() != 2)) {
    fail("{0} must be {1} [{2}{3}] or [{2}, k{3}] to go with this rank's rows, not {4} {5}", what,
         own.dtype(), length, own.is_complex() ? ", 2" : "", vectors.dtype(), vectors.shape());
  }
  ranks->expect_same("vectors", fmt::format("{} with {} numbers in a row", what, row_size(vectors)));
  sparse::check_finite(what, vectors, homes.first(ranks->rank()));
  return moved(vectors);
}

Array SharedMatrix::moved(const Array& vectors) const {
  if (!moves) return vectors;
  return to_array(vectors.dtype(), splice(vectors.shape(), 0, 1, {own.m()}),
                  moves->fetch<double>(to_vector<double>(vectors), row_size(vectors)));
}

Array SharedMatrix::to_home(const Array& vectors) const {
  if (!moves) return vectors;
  const Shape shape = splice(vectors.shape(), 0, 1, {homes.count(ranks->rank())});
  std::vector<double> values(element_count(shape));
  moves->add_back<double>(to_vector<double>(vectors), values, row_size(vectors));
  return to_array(vectors.dtype(), shape, values);
}

sparse::Matrix SharedMatrix::own_for(Rows rows) const {
  const FloatMode mode(false);
  if (const std::int64_t count = rows.blocks.count(ranks->rank()); count != homes.count(ranks->rank()))
    fail("this rank has {} rows of the solver's matrix, not {}", homes.count(ranks->rank()), count);
  check_values(rows.entries, own.dtype());
  if (moves) move_rows(*ranks, rows, owners);
  return own_matrix(ranks, std::move(rows), own.dtype(), sparse::options_of(own));
}

Rows SharedMatrix::rows_with(const Array& values) const {
  if (!takes_bare_values)
    fail("the matrix's rows were not given in CSR order, so bare values are ambiguous; give whole rows");
  const std::int32_t parts = own.is_complex() ? 2 : 1;
  const sparse::Distribution working(ranks.get(), parts * own.m());
  const auto [rows, map] =
      distribute(whole_rows(sparse::packed_of(own), sparse::share_of(own), sparse::Workers(1)), working);
  // The caller's number for each column of the real equivalent.
  std::vector<std::int32_t> numbers = consecutive(homes.first(ranks->rank()), homes.count(ranks->rank()));
  if (moves) numbers = moves->fetch<std::int32_t>(numbers);
  numbers = map->extended(in_real_terms<std::int32_t>(numbers, parts));

  using Position = std::array<std::int32_t, 2>;
  std::vector<std::vector<Position>> lists(ranks->size());
  for (std::int64_t row = 0; row < rows.rows(); row += parts) {
    const std::int32_t number = numbers[map->offset() + row] / parts;
    std::vector<Position>& list = lists[homes.owner(number)];
    for (const std::int32_t column : rows.pattern().row(row)) {
      if (numbers[column] % parts == 0) list.push_back({number, numbers[column] / parts});
    }
  }
  std::vector<Position> positions = ranks->deliver(lists);
  if (moves) std::ranges::sort(positions);
  const Shape wanted = own.is_complex() ? Shape{std::ssize(positions), 2} : Shape{std::ssize(positions)};
  if (values.dtype() != own.dtype() || values.shape() != wanted) {
    fail("the values must be {} {}, one for each entry of this rank's rows, not {} {}", own.dtype(), wanted,
         values.dtype(), values.shape());
  }
  Entries home{homes.total(), homes.total(), own.is_complex(), {}, {}, to_vector<double>(values)};
  for (const auto [row, column] : positions) {
    home.row_indices.push_back(row);
    home.columns.push_back(column);
  }
  return {homes, std::move(home)};
}

Matrix::Matrix(const Communicator& ranks, const sparse::Csr& rows, Partition partition,
               const Options& options) {
  const std::shared_ptr<Ranks> all = Access::ranks(ranks);
  all->together([&] {
    Rows given = rows_from(*all, rows);
    const bool is_ordered = is_in_csr_order(given.entries);
    State state{share_out(all, std::move(given), rows.values.dtype(), partition, options)};
    state.takes_bare_values = is_ordered;
    state_ = std::make_shared<State>(std::move(state));
  });
}

Matrix::Matrix(const Communicator& ranks, const std::filesystem::path& file, DType dtype, Partition partition,
               const Options& options) {
  const std::shared_ptr<Ranks> all = Access::ranks(ranks);
  all->together([&] {
    Rows rows = rows_from(*all, file);
    with_context(
        [&] { return file.string(); },
        [&] {
          state_ = std::make_shared<State>(State{share_out(all, std::move(rows), dtype, partition, options)});
        });
  });
}

std::int64_t Matrix::m() const { return state_->homes.total(); }
std::int64_t Matrix::n_nonzero_elements() const { return state_->entries; }
DType Matrix::dtype() const { return state_->own.dtype(); }
bool Matrix::is_complex() const { return state_->own.is_complex(); }
Partition Matrix::partition() const { return state_->partition; }
std::int64_t Matrix::first_row() const { return state_->homes.first(state_->ranks->rank()); }
std::int64_t Matrix::row_count() const { return state_->homes.count(state_->ranks->rank()); }

Array Matrix::multiply(const Array& x) const {
  return together(*state_->ranks, [&] {
    const FloatMode mode(false);
    state_->ranks->expect_same("call", "a product with " + state_->name);
    const Array own = state_->from_home("x", x);
    if (row_size(own) != (is_complex() ? 2 : 1))
      fail("x must be one vector, not a block of the shape {}", x.shape());
    const Array product = Array::uninitialized(dtype(), own.shape());
    state_->own.vmult(product, own);
    std::vector<double> sums = to_vector<double>(product);
    sparse::share_of(state_->own)
        ->for_each_term(to_vector<double>(own),
                        [&](std::int64_t row, double value, double ghost) { sums[row] += value * ghost; });
    return state_->to_home(to_array(dtype(), own.shape(), sums));
  });
}

}  // namespace plait::cluster
