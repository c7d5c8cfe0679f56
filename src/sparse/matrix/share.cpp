#include "sparse/matrix/share.hpp"

#include <random>

namespace plait::sparse {
namespace {

Map joined(Script& script, Operator own, const GraphMatrix& border, const Share& share) {
  const Tensor rows = script.graph().constant(borrowed(share.border_rows).copy());
  return {std::move(own),
          [=, halo = &share.halo](const Value& x,
                                  const std::function<void()>& meanwhile) -> std::optional<Map::Patch> {
            const Tensor ghosts =
                x.script().exchanges()->ghosts(x.script().graph(), x.program(), *halo, x.tensor(), meanwhile);
            if (rows.size() == 0) return std::nullopt;
            return Map::Patch{rows, border(x.program(), ghosts)};
          }};
}

}  // namespace

// The mirror of each entry is on another rank. Rather than fetch them, compare u'Bv with v'Bu.
bool Share::has_symmetric_border(std::int64_t length) const {
  std::mt19937_64 random(ranks->rank());
  std::uniform_real_distribution<double> uniform(-1, 1);
  std::array vectors = {std::vector<double>(length), std::vector<double>(length)};
  for (std::vector<double>& vector : vectors) std::ranges::generate(vector, [&] { return uniform(random); });
  long double difference = 0;
  long double magnitude = 0;
  for (const int side : {0, 1}) {
    for_each_term(vectors[side], [&](std::int64_t row, double value, double x) {
      const long double term = vectors[1 - side][row] * value * x;
      difference += side == 0 ? term : -term;
      magnitude += std::abs(term);
    });
  }
  std::array totals = {static_cast<double>(difference), static_cast<double>(magnitude)};
  ranks->all_reduce(totals, Combine::sum);
  return std::abs(totals[0]) <= symmetry_tolerance(border.dtype()) * totals[1];
}

long double whole_norm(const Share* share, long double own) {
  if (share == nullptr) return own;
  long double squares = 0;
  for (const long double each : share->ranks->all_gather(own)) squares += each * each;
  return std::sqrt(squares);
}

double whole_max(const Share* share, double own) { return share != nullptr ? share->ranks->max(own) : own; }

std::vector<double> with_ghosts(const Share* share, std::vector<double> own) {
  if (share == nullptr) return own;
  const std::vector<double> ghosts = share->halo.fetch<double>(own);
  own.insert(own.end(), ghosts.begin(), ghosts.end());
  return own;
}

HostMatrix with_border(const HostMatrix& own, const Share& share) {
  const HostMatrix border = unpack(share.border);
  HostMatrix whole{own.cols + border.cols};
  whole.reserve(own.rows(), own.entries() + border.entries());
  for (std::int64_t row = 0, next = 0; row < own.rows(); ++row) {
    own.for_each_in(row, [&](std::int64_t column, double value) { whole.add(column, value); });
    if (next < border.rows() && share.border_rows[next] == row)
      border.for_each_in(next++,
                         [&](std::int64_t ghost, double value) { whole.add(own.cols + ghost, value); });
    whole.end_row();
  }
  return whole;
}

Map with_border(Script& script, Operator own, const Share* share) {
  if (share == nullptr) return Map(std::move(own));
  return joined(script, std::move(own), as_constant(script.graph(), share->border), *share);
}

Map magnitudes_of(Script& script, const GraphMatrix& own, const Share* share) {
  const auto absolute = [&](GraphMatrix matrix) {
    matrix.slots = abs(script.program(), matrix.slots);
    return matrix;
  };
  if (share == nullptr) return Map(absolute(own));
  return joined(script, absolute(own), absolute(as_constant(script.graph(), share->border)), *share);
}

}  // namespace plait::sparse
