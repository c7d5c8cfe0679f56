// The assignment problem for the logarithms of the entries, by shortest augmenting paths (Duff and Koster).
// Its dual variables are the scales.
#include <bit>
#include <queue>

#include "base/interruption.hpp"
#include "sparse/direct/block_form.hpp"

namespace plait::sparse {
namespace {

constexpr double kUnreached = std::numeric_limits<double>::infinity();

/// A diagonal entry counts as this many times its size. It still passes as a pivot, and a pattern is usually
/// at its most symmetric as it is given.
constexpr double kFavour = 8;

// A number's bits are its logarithm to within 0.09, and exactly so for a power of two.
constexpr int kFractionBits = 52;
constexpr double kExponentBias = 1023;

double rough_log2(double size) {
  return static_cast<double>(std::bit_cast<std::int64_t>(size)) / (1LL << kFractionBits) - kExponentBias;
}

double nearest_power_of_two(double exponent) {
  constexpr double kRoundingBias = kExponentBias + 0.5;  // the sum is positive, so truncating it rounds
  return std::bit_cast<double>(static_cast<std::int64_t>(exponent + kRoundingBias) << kFractionBits);
}

/// No entry costs less than the sum of the prices of its row and column, and a matched one costs just that.
class Assignment {
 public:
  [[gnu::flatten]] Assignment(const ops::CsrPattern& pattern, const Coefficients& values)
      : pattern_(pattern),
        values_(&values),
        row_prices_(pattern.cols),
        column_prices_(pattern.cols),
        row_of_(pattern.cols, -1),
        column_of_(pattern.cols, -1),
        distances_(pattern.cols, kUnreached),
        reached_from_(pattern.cols) {
    // The diagonal has the first claim.
    for (int row = 0; row < pattern.cols; ++row) {
      double largest = 0;
      double diagonal = 0;
      for_each_size(row, [&](int column, double size) {
        largest = std::max(largest, size);
        diagonal += if_so(column == row, size);
      });
      row_prices_[row] = cost_of(largest);
      if (diagonal == largest && largest > 0) match(row, row);
    }
    for (int row = 0; row < pattern.cols; ++row) {
      if (column_of_[row] >= 0) continue;
      for_each_in(row, [&](int column, double cost) {
        if (cost == row_prices_[row] && cost < kUnreached && column_of_[row] < 0 && row_of_[column] < 0)
          match(row, column);
      });
    }
  }

  std::optional<Matching> solve() {
    for (int row = 0; row < pattern_.cols; ++row) {
      if (column_of_[row] < 0 && !augment(row)) return std::nullopt;
    }
    // Along a chain the prices may grow without bound, and the vectors of a solve must stay in range.
    const auto scale = [](double price) { return nearest_power_of_two(std::clamp(price, -200.0, 200.0)); };
    for (std::vector<double>* prices : {&row_prices_, &column_prices_})
      std::ranges::transform(*prices, prices->begin(), scale);
    return Matching{std::move(row_of_), std::move(row_prices_), std::move(column_prices_)};
  }

 private:
  static double cost_of(double size) { return size > 0 ? -rough_log2(size) : kUnreached; }

  template <class Visit>
  void for_each_size(int row, const Visit& visit) const {
    const double scale = values_->row_scales[row];
    for (std::int64_t at = pattern_.starts[row], end = pattern_.starts[row + 1]; at < end; ++at) {
      const int column = pattern_.columns[at];
      const double size = values_->size(at) * scale * values_->column_scales[column];
      visit(column, size + if_so(column == row, (kFavour - 1) * size));
    }
  }

  /// Calls `visit(column, cost)`.
  template <class Visit>
  void for_each_in(int row, const Visit& visit) const {
    for_each_size(row, [&](int column, double size) { visit(column, cost_of(size)); });
  }

  void match(int row, int column) {
    row_of_[column] = row;
    column_of_[row] = column;
  }

  /// Dijkstra's search from a free row to the nearest free column, through matched ones and their rows.
  [[gnu::flatten]] bool augment(int start) {
    poll_interruption();
    std::priority_queue<std::pair<double, int>, std::vector<std::pair<double, int>>, std::greater<>> queue;
    std::vector<int> reached;
    int goal = -1;
    double shortest = kUnreached;
    const auto scan = [&](int row, double distance) {
      for_each_in(row, [&](int column, double cost) {
        const double next = distance + std::max(0.0, cost - row_prices_[row] - column_prices_[column]);
        if (!(cost < kUnreached && next < distances_[column] && next < shortest)) return;
        if (distances_[column] == kUnreached) reached.push_back(column);
        distances_[column] = next;
        reached_from_[column] = row;
        if (row_of_[column] >= 0) return queue.emplace(next, column);
        goal = column;
        shortest = next;
      });
    };
    for (scan(start, 0); !queue.empty() && queue.top().first < shortest;) {
      const auto [distance, column] = queue.top();
      queue.pop();
      if (distance == distances_[column]) scan(row_of_[column], distance);
    }
    if (goal < 0) return false;

    row_prices_[start] += shortest;
    for (const int column : reached) {
      const double saving = shortest - std::exchange(distances_[column], kUnreached);
      if (saving <= 0) continue;
      column_prices_[column] -= saving;
      row_prices_[row_of_[column]] += saving;
    }
    for (int column = goal; column >= 0;) {
      const int row = reached_from_[column];
      const int freed = column_of_[row];
      match(row, column);
      column = freed;
    }
    return true;
  }

  ops::CsrPattern pattern_;
  const Coefficients* values_;
  std::vector<double> row_prices_;
  std::vector<double> column_prices_;
  std::vector<int> row_of_;
  std::vector<int> column_of_;
  std::vector<double> distances_;
  std::vector<int> reached_from_;
};

}  // namespace

std::optional<Matching> find_matching(const ops::CsrPattern& pattern, const Coefficients& values) {
  return Assignment(pattern, values).solve();
}

}  // namespace plait::sparse
