#include "sparse/matrix/distributed.hpp"

#include "base/shape.hpp"
#include "sparse/matrix/row_sums.hpp"

namespace plait::sparse {
namespace {

/// Appends some consecutive rows of `from`.
void append_rows(HostMatrix& into, const HostMatrix& from, std::int64_t first, std::int64_t end) {
  const std::int64_t size = from.block_size();
  const std::int64_t shift = into.entries() - from.starts[first];
  for (std::int64_t row = first; row < end; ++row) into.starts.push_back(from.starts[row + 1] + shift);
  into.resize(into.starts.back());
  std::copy(from.columns.begin() + from.starts[first], from.columns.begin() + from.starts[end],
            into.columns.begin() + from.starts[first] + shift);
  std::copy(from.values.begin() + from.starts[first] * size, from.values.begin() + from.starts[end] * size,
            into.values.begin() + (from.starts[first] + shift) * size);
}

/// Sends each of `rows` to its destination. Returns those that were sent here, by sender and then in order.
HostMatrix send_rows(Ranks& ranks, const HostMatrix& a, std::span<const std::int32_t> rows,
                     std::span<const std::int32_t> destinations) {
  HostMatrix chosen = a.without_rows();
  std::vector<std::int32_t> lengths;
  std::vector<std::int32_t> by_entry;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    append_rows(chosen, a, rows[i], rows[i] + 1);
    lengths.push_back(static_cast<std::int32_t>(a.pattern().row(rows[i]).size()));
    by_entry.resize(chosen.entries(), destinations[i]);
  }
  HostMatrix arrived = a.without_rows();
  for (const std::int32_t length : scatter<std::int32_t>(ranks, destinations, lengths))
    arrived.starts.push_back(arrived.starts.back() + length);
  arrived.resize(arrived.starts.back());
  std::ranges::copy(scatter<std::int32_t>(ranks, by_entry, chosen.columns), arrived.columns.begin());
  std::ranges::copy(scatter<double>(ranks, by_entry, chosen.values, a.block_size()), arrived.values.begin());
  return arrived;
}

}  // namespace

Distribution Distribution::gathered(std::int64_t least) const {
  if (ranks_ == nullptr) return *this;
  const int rank = ranks_->rank();
  const int size = ranks_->size();
  const auto group = static_cast<int>(ceil_div(size, std::clamp<std::int64_t>(total() / least, 1, size)));
  return {ranks_, rank % group == 0 ? blocks_.first(std::min(size, rank + group)) - first() : 0};
}

ColumnMap::ColumnMap(Distribution distribution, std::vector<std::int32_t> ghosts)
    : distribution_(std::move(distribution)),
      ghosts_(std::move(ghosts)),
      offset_(std::ranges::lower_bound(ghosts_, distribution_.first()) - ghosts_.begin()),
      halo_(distribution_.ranks() != nullptr ? distribution_.blocks().halo(*distribution_.ranks(), ghosts_)
                                             : Halo()),
      exchanges_(!distribution_.all(ghosts_.empty())) {}

std::int32_t ColumnMap::global(std::int64_t column) const {
  if (is_own(column)) return static_cast<std::int32_t>(distribution_.first() + column - offset_);
  return ghosts_[column < offset_ ? column : column - distribution_.own()];
}

std::int32_t ColumnMap::local(std::int64_t number) const {
  if (const std::int64_t column = number - distribution_.first() + offset_; is_own(column))
    return static_cast<std::int32_t>(column);
  const std::int64_t ghost = std::ranges::lower_bound(ghosts_, number) - ghosts_.begin();
  return static_cast<std::int32_t>(ghost < offset_ ? ghost : ghost + distribution_.own());
}

std::vector<double> ColumnMap::summed(std::vector<double> all, std::int64_t width) const {
  if (distribution_.ranks() == nullptr) return all;
  const auto first = all.begin() + offset_ * width;
  std::vector<double> own(first, first + distribution_.own() * width);
  all.erase(first, first + std::ssize(own));
  halo_.add_back<double>(all, own, width);
  return own;
}

Value ColumnMap::extended(const Value& own, std::int64_t width) const {
  if (!exchanges_) return own;
  const Script& script = own.script();
  const Tensor ghosts =
      RankScript::exchanges_of(script)
          ->ghosts(script.graph(), own.program(), halo_, own.tensor().reshape({distribution_.own(), width}))
          .flatten();
  return own.with(concat(
      {ghosts.slice(0, 0, offset_ * width), own.tensor(), ghosts.slice(0, offset_ * width, ghosts.size())},
      0));
}

Value ColumnMap::summed(const Value& all, std::int64_t width) const {
  if (!exchanges_) return all;
  const Script& script = all.script();
  const Tensor rows = all.tensor().reshape({size(), width});
  const std::int64_t end = offset_ + distribution_.own();
  const Tensor ghosts = concat({rows.slice(0, 0, offset_), rows.slice(0, end, size())}, 0);
  return all.with(RankScript::exchanges_of(script)
                      ->add_back(script.graph(), all.program(), halo_, ghosts, rows.slice(0, offset_, end))
                      .flatten());
}

Distributed distribute(HostMatrix rows, const Distribution& distribution) {
  std::vector<std::int32_t> ghosts;
  if (distribution.own() < distribution.total()) {
    std::ranges::copy_if(rows.columns, std::back_inserter(ghosts),
                         [&](std::int32_t column) { return !distribution.is_own(column); });
  }
  const auto map = std::make_shared<const ColumnMap>(distribution, compact(ghosts));
  if (map->size() < distribution.total()) {
    // `compact` has left each entry's place among the ghosts.
    const auto shift = static_cast<std::int32_t>(map->offset() - distribution.first());
    auto ghost = ghosts.begin();
    for (std::int32_t& column : rows.columns) {
      const std::int64_t place = distribution.is_own(column) ? -1 : *ghost++;
      column = place < 0
                   ? column + shift
                   : static_cast<std::int32_t>(place + (place < map->offset() ? 0 : distribution.own()));
    }
  }
  rows.cols = map->size();
  return {std::move(rows), map};
}

HostMatrix with_global_columns(Distributed a) {
  if (std::exchange(a.rows.cols, a.columns->distribution().total()) < a.columns->distribution().total()) {
    for (std::int32_t& column : a.rows.columns) column = a.columns->global(column);
  }
  return std::move(a.rows);
}

HostMatrix whole_rows(const Packed& own, const Share* share, const Workers& workers) {
  HostMatrix whole = unpack(own, workers, share != nullptr ? share->border.pattern->entries : 0);
  if (share == nullptr) return whole;
  const Distribution distribution(share->ranks.get(), own.rows());
  const auto first = static_cast<std::int32_t>(distribution.first());
  const std::vector<std::int32_t> ghosts = share->halo.fetch<std::int32_t>(consecutive(first, own.rows()));
  const HostMatrix border = unpack(share->border);
  // Rows move up to make room for the border, from the last, so that no copy of the matrix is needed.
  std::int64_t next = whole.entries() + border.entries();
  whole.resize(next);
  whole.cols = distribution.total();
  const auto put = [&](std::int32_t column, double value) {
    whole.columns[--next] = column;
    whole.values[next] = value;
  };
  for (std::int64_t row = own.rows() - 1, left = border.rows(), at = border.entries(); row >= 0; --row) {
    const std::int64_t stop = left > 0 && share->border_rows[left - 1] == row ? border.starts[--left] : at;
    std::int64_t end = std::exchange(whole.starts[row + 1], next);
    for (; at > stop && ghosts[border.columns[at - 1]] > first; --at)
      put(ghosts[border.columns[at - 1]], border.values[at - 1]);
    for (; end > whole.starts[row]; --end) put(first + whole.columns[end - 1], whole.values[end - 1]);
    for (; at > stop; --at) put(ghosts[border.columns[at - 1]], border.values[at - 1]);
  }
  return whole;
}

Distributed extended(const ColumnMap& map, Distributed own) {
  if (map.distribution().ranks() == nullptr) return own;
  const Distribution distribution = own.columns->distribution();
  const HostMatrix rows = with_global_columns(std::move(own));
  std::vector<std::int32_t> destinations;
  for (std::int32_t rank = 0; const std::int64_t count : map.halo().wanted_counts())
    destinations.insert(destinations.end(), count, rank++);
  const HostMatrix ghosts = send_rows(*distribution.ranks(), rows, map.halo().wanted(), destinations);
  HostMatrix all = rows.without_rows();
  all.reserve(map.size(), rows.entries() + ghosts.entries());
  append_rows(all, ghosts, 0, map.offset());
  append_rows(all, rows, 0, rows.rows());
  append_rows(all, ghosts, map.offset(), ghosts.rows());
  return distribute(std::move(all), distribution);
}

Distributed summed(const ColumnMap& map, Distributed all) {
  if (map.distribution().ranks() == nullptr) return all;
  const Distribution distribution = all.columns->distribution();
  const HostMatrix rows = with_global_columns(std::move(all));
  const std::int64_t own = map.distribution().own();
  std::vector<std::int32_t> ghosts = consecutive(0, map.size());
  ghosts.erase(ghosts.begin() + map.offset(), ghosts.begin() + map.offset() + own);
  const HostMatrix arrived = send_rows(*distribution.ranks(), rows, ghosts, map.halo().owners());

  HostMatrix joined = rows.without_rows();
  joined.reserve(own + arrived.rows(), rows.entries() + arrived.entries());
  append_rows(joined, rows, map.offset(), map.offset() + own);
  append_rows(joined, arrived, 0, arrived.rows());
  const auto [terms, columns] = distribute(std::move(joined), distribution);

  const std::span<const std::int32_t> targets = map.halo().wanted();
  std::vector<std::int32_t> order = consecutive(0, arrived.rows());
  std::ranges::stable_sort(order, {}, [&](std::int32_t i) { return targets[i]; });
  HostMatrix total = terms.without_rows();
  total.reserve(own, terms.entries());
  RowSums<int> sums(terms.cols, terms.block_size());
  const auto add = [&, &terms = terms](std::int64_t row) {
    const double one = 1;
    sums.add_row(One(), One(), terms.block_size(), &one, terms, row);
  };
  auto next = order.begin();
  for (std::int64_t row = 0; row < own; ++row) {
    if (next == order.end() || targets[*next] != row) {
      append_rows(total, terms, row, row + 1);
      continue;
    }
    for (add(row); next != order.end() && targets[*next] == row; ++next) add(own + *next);
    sums.append_to(total);
  }
  return {std::move(total), columns};
}

}  // namespace plait::sparse
