// Host matrices whose rows are spread over ranks, for set-up. All calls are collective. With no Ranks there
// is one process, and they move nothing.
#pragma once

#include <memory>

#include "ranks/blocks.hpp"
#include "sparse/matrix/share.hpp"

namespace plait::sparse {

/// How the numbers from 0 are shared out: a consecutive block to each rank.
class Distribution {
 public:
  Distribution(Ranks* ranks, std::int64_t own_count)
      : ranks_(ranks),
        blocks_(ranks != nullptr ? Blocks(*ranks, own_count) : Blocks(own_count, 1)),
        first_(blocks_.first(ranks != nullptr ? ranks->rank() : 0)),
        own_(own_count) {}

  Ranks* ranks() const { return ranks_; }
  const Blocks& blocks() const { return blocks_; }
  std::int64_t first() const { return first_; }
  std::int64_t own() const { return own_; }
  std::int64_t total() const { return blocks_.total(); }
  bool is_own(std::int64_t number) const { return number >= first() && number < first() + own(); }
  /// Whether some rank has all the numbers.
  bool is_on_one_rank() const { return total() == 0 || blocks_.count(blocks_.owner(0)) == total(); }

  /// The same numbers, on few enough ranks that each has about `least` or more.
  Distribution gathered(std::int64_t least) const;

  double sum(double own) const { return ranks_ != nullptr ? ranks_->sum(own) : own; }
  double max(double own) const { return ranks_ != nullptr ? ranks_->max(own) : own; }
  bool all(bool own) const { return max(own ? 0 : 1) == 0; }

 private:
  Ranks* ranks_;
  Blocks blocks_;
  std::int64_t first_;
  std::int64_t own_;
};

/// The columns that a rank's rows refer to: all its own, and some ghosts. They count from 0 in the order of
/// their global numbers, so ghosts lie on both sides, and a row is in order under either numbering.
class ColumnMap {
 public:
  /// `ghosts` are global numbers, which ascend.
  ColumnMap(Distribution distribution, std::vector<std::int32_t> ghosts);

  const Distribution& distribution() const { return distribution_; }
  const Halo& halo() const { return halo_; }
  std::int64_t size() const { return distribution_.own() + std::ssize(ghosts_); }
  /// Where the rank's own columns begin.
  std::int64_t offset() const { return offset_; }
  bool is_own(std::int64_t column) const {
    return column >= offset_ && column < offset_ + distribution_.own();
  }
  std::int32_t global(std::int64_t column) const;
  std::int32_t local(std::int64_t number) const;

  // A vector has `width` numbers for each column.

  /// From the rank's own part of a vector, the part in all these columns.
  template <class T>
  std::vector<T> extended(std::vector<T> own, std::int64_t width = 1) const {
    if (distribution_.ranks() == nullptr) return own;
    const std::vector<T> ghosts = halo_.fetch<T>(own, width);
    own.insert(own.end(), ghosts.begin() + offset_ * width, ghosts.end());
    own.insert(own.begin(), ghosts.begin(), ghosts.begin() + offset_ * width);
    return own;
  }
  /// The transpose of that: the rank's own part, with what all ranks have for it in their ghosts added.
  std::vector<double> summed(std::vector<double> all, std::int64_t width = 1) const;

  // The same in a program. This must outlive the writing of it.
  Value extended(const Value& own, std::int64_t width) const;
  Value summed(const Value& all, std::int64_t width) const;

 private:
  Distribution distribution_;
  std::vector<std::int32_t> ghosts_;
  std::int64_t offset_;
  Halo halo_;
  /// Otherwise no rank has a ghost.
  bool exchanges_;
};

/// Some rows of a matrix, with the columns counted as a ColumnMap says.
struct Distributed {
  HostMatrix rows;
  std::shared_ptr<const ColumnMap> columns;
};

/// `rows` have global columns, which `distribution` shares out.
Distributed distribute(HostMatrix rows, const Distribution& distribution);
HostMatrix with_global_columns(Distributed a);

/// The rank's rows of a square matrix, with its border. The columns are global.
HostMatrix whole_rows(const Packed& own, const Share* share, const Workers& workers);

// As in ColumnMap, for the rows of a matrix.
Distributed extended(const ColumnMap& map, Distributed own);
Distributed summed(const ColumnMap& map, Distributed all);

}  // namespace plait::sparse
