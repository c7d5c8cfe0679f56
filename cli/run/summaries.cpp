#include "cli/run/summaries.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <tuple>

#include "base/element.hpp"
#include "base/fail.hpp"

namespace plait::cli {
namespace {

constexpr std::int64_t kFewElements = 10;

std::string list_elements(const Array& array) {
  if (is_float(array.dtype())) return fmt::format("[{:.6g}]", fmt::join(to_vector<double>(array), ", "));
  if (array.dtype() == DType::uint64) return fmt::to_string(to_vector<std::uint64_t>(array));
  return fmt::to_string(to_vector<std::int64_t>(array));
}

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

std::string summarize(const Array& array) {
  if (array.size() <= kFewElements) return list_elements(array);
  double least = NAN;
  double most = NAN;
  double sum = 0;
  std::int64_t numbers = 0;
  for (std::int64_t i = 0; i < array.size(); ++i) {
    const auto value = load_as<double>(array.dtype(), array.data(), i);
    if (std::isnan(value)) continue;
    least = std::fmin(least, value);
    most = std::fmax(most, value);
    sum += value;
    ++numbers;
  }
  if (numbers == 0) return "all NaN";
  return fmt::format("min {:.6g}, mean {:.6g}, max {:.6g}{}", least, sum / static_cast<double>(numbers), most,
                     numbers < array.size() ? fmt::format(", and {} NaN", array.size() - numbers) : "");
}

std::optional<Array> as_scores(const Array& output) {
  Shape shape = output.shape();
  while (shape.size() > 2 && shape.back() == 1) shape.pop_back();
  while (shape.size() > 2 && shape.front() == 1) shape.erase(shape.begin());
  if (shape.size() == 1) shape.insert(shape.begin(), 1);
  if (!is_float(output.dtype()) || shape.size() != 2 || shape[0] < 1 || shape[1] < 2) return std::nullopt;
  return output.reshape(shape);
}

Result best_classes(const Array& scores, std::size_t count, const std::vector<std::string>& labels,
                    bool as_json) {
  const std::vector<double> values = to_vector<double>(scores);
  const std::size_t rows = scores.shape()[0];
  const std::size_t classes = scores.shape()[1];
  const bool labelled = labels.size() == classes;

  std::string text;
  std::vector<Json> lists;
  for (std::size_t row = 0; row < rows; ++row) {
    const std::span own = std::span(values).subspan(row * classes, classes);
    const std::vector<std::size_t> positions = best_positions(own, count);
    if (as_json) {
      std::vector<Json> best;
      for (const std::size_t i : positions) {
        best.push_back(Json::object({{"index", i}, {"score", own[i]}}));
        if (labelled) best.back().set("label", labels[i]);
      }
      lists.emplace_back(std::move(best));
    } else {
      Table table(">><");
      table.add({"class", "score", labelled ? "label" : ""});
      for (const std::size_t i : positions)
        table.add({std::to_string(i), fmt::format("{:#.5g}", own[i]), labelled ? labels[i] : ""});
      text += (rows > 1 ? fmt::format("  row {}\n", row) : "") + table.text("  ");
    }
  }
  return {std::move(text), std::move(lists)};
}

}  // namespace plait::cli
