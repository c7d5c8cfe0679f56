// The assignment problem for the logarithms of the entries, by shortest augmenting paths (Duff and Koster).
// Its dual variables are the scales.
#include <cmath>
#include <queue>

#include "base/interruption.hpp"
#include "sparse/direct/block_form.hpp"

namespace plait::sparse {
namespace {

constexpr double kUnreached = std::numeric_limits<double>::infinity();

/// No entry costs less than the sum of the prices of its row and column, and a matched one costs just that.
class Assignment {
 public:
  Assignment(const ops::CsrPattern& pattern, const Coefficients& values)
      : pattern_(pattern),
        costs_(pattern.columns.size()),
        row_prices_(pattern.cols, kUnreached),
        column_prices_(pattern.cols),
        row_of_(pattern.cols, -1),
        column_of_(pattern.cols, -1),
        distances_(pattern.cols, kUnreached),
        reached_from_(pattern.cols) {
    for (int row = 0; row < pattern.cols; ++row) {
      for_each_in(row, [&](int column, double& cost) {
        const double size = values.size(&cost - costs_.data());
        cost = -std::log2(size * values.row_scales[row] * values.column_scales[column]);
        row_prices_[row] = std::min(row_prices_[row], cost);
      });
    }
    // The diagonal has the first claim, since a pattern is usually at its most symmetric as it is given.
    for (const bool is_diagonal : {true, false}) {
      for (int row = 0; row < pattern.cols; ++row) {
        for_each_in(row, [&](int column, double cost) {
          if ((column == row) == is_diagonal && cost == row_prices_[row] && cost < kUnreached &&
              column_of_[row] < 0 && row_of_[column] < 0)
            match(row, column);
        });
      }
    }
  }

  std::optional<Matching> solve() {
    for (int row = 0; row < pattern_.cols; ++row) {
      if (column_of_[row] < 0 && !augment(row)) return std::nullopt;
    }
    // Along a chain the prices may grow without bound, and the vectors of a solve must stay in range.
    const auto scale = [](double price) { return std::exp2(std::round(std::clamp(price, -200.0, 200.0))); };
    for (std::vector<double>* prices : {&row_prices_, &column_prices_})
      std::ranges::transform(*prices, prices->begin(), scale);
    return Matching{std::move(row_of_), std::move(row_prices_), std::move(column_prices_)};
  }

 private:
  template <class Visit>
  void for_each_in(int row, const Visit& visit) {
    for (std::int64_t at = pattern_.starts[row]; at < pattern_.starts[row + 1]; ++at)
      visit(pattern_.columns[at], costs_[at]);
  }

  void match(int row, int column) {
    row_of_[column] = row;
    column_of_[row] = column;
  }

  /// Dijkstra's search from a free row to the nearest free column, through matched ones and their rows.
  bool augment(int start) {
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
  std::vector<double> costs_;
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
