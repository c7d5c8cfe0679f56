#include "scores.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <tuple>

#include "base/element.hpp"

namespace plait::cli {
namespace {

/// NaN comes first, so that it is seen; ties go to the lower class.
std::vector<std::size_t> best_positions(std::span<const double> scores, std::size_t count) {
  std::vector<std::size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  count = std::min(count, order.size());
  std::ranges::partial_sort(order, order.begin() + count, {}, [&](std::size_t i) {
    return std::isnan(scores[i]) ? std::tuple(0, 0.0, i) : std::tuple(1, -scores[i], i);
  });
  order.resize(count);
  return order;
}

}  // namespace

std::optional<Array> as_scores(const Array& output) {
  Shape shape = output.shape();
  while (shape.size() > 2 && shape.back() == 1) shape.pop_back();
  while (shape.size() > 2 && shape.front() == 1) shape.erase(shape.begin());
  if (shape.size() == 1) shape.insert(shape.begin(), 1);
  if (!is_float(output.dtype()) || shape.size() != 2 || shape[0] < 1 || shape[1] < 2) return std::nullopt;
  return output.reshape(shape);
}

Result best_classes(const Array& scores, std::size_t count, const std::vector<std::string>& labels) {
  const std::vector<double> values = to_vector<double>(scores);
  const std::size_t rows = scores.shape()[0];
  const std::size_t classes = scores.shape()[1];
  const bool labelled = labels.size() == classes;

  std::string text;
  std::vector<Json> lists;
  for (std::size_t row = 0; row < rows; ++row) {
    const std::span own = std::span(values).subspan(row * classes, classes);
    Table table(">><");
    table.add({"class", "score", labelled ? "label" : ""});
    std::vector<Json> best;
    for (const std::size_t i : best_positions(own, count)) {
      table.add({std::to_string(i), fmt::format("{:#.5g}", own[i]), labelled ? labels[i] : ""});
      best.push_back(Json::object({{"index", i}, {"score", own[i]}}));
      if (labelled) best.back().set("label", labels[i]);
    }
    text += (rows > 1 ? fmt::format("  row {}\n", row) : "") + table.text("  ");
    lists.emplace_back(best);
  }
  return {text, lists};
}

}  // namespace plait::cli
