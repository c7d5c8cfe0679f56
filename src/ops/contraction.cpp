#include "ops/contraction.hpp"

#include <numeric>

#include "base/fail.hpp"
#include "ops/tables.hpp"

namespace plait::ops {
namespace {

using Position = std::array<std::int64_t, Contraction::kMostAxes>;
using Spaces = std::array<CaseRow, 3>;

double product_at(const Contraction& contraction, const Spaces& spaces, const Position& position) {
  double product = 0;
  for (const auto& [space, offset, strides, divides] : contraction.terms) {
    const std::int64_t at = std::inner_product(strides.begin(), strides.end(), position.begin(), offset);
    const double value = spaces[static_cast<std::size_t>(space)][at];
    product += divides && value != kImpossible ? -value : value;
  }
  return product;
}

/// Steps through the axes [first, last) in row-major order, and says whether it has not yet come round.
bool advance(Position& position, const Shape& extents, std::size_t first, std::size_t last) {
  for (; last > first; --last) {
    if (++position[last - 1] < extents[last - 1]) return true;
    position[last - 1] = 0;
  }
  return false;
}

void contract(const Contraction& contraction, Semiring semiring, const Spaces& spaces) {
  Position position{};
  std::int64_t result = contraction.result;
  do {
    double total = kImpossible;
    do {
      total = combine(semiring, total, product_at(contraction, spaces, position));
    } while (advance(position, contraction.extents, 0, contraction.summed));
    spaces[2].set(result++, total);
  } while (advance(position, contraction.extents, contraction.summed, contraction.extents.size()));
}

void check_spaces(std::string_view op, Types operands) {
  for (const auto& [dtype, shape] : operands) {
    if (dtype != DType::float64 || shape.size() != 2)
      fail("{} needs float64 matrices, not {} {}", op, dtype, shape);
  }
}

}  // namespace

std::int64_t Contraction::size() const {
  return std::accumulate(extents.begin(), extents.end(), std::int64_t{1}, std::multiplies());
}

std::int64_t Contraction::result_size() const {
  return std::accumulate(extents.begin() + summed, extents.end(), std::int64_t{1}, std::multiplies());
}

Fields ContractionList::fields() const {
  const auto row_of = [](const Contraction& contraction) {
    const auto& [extents, summed, terms, result, variables] = contraction;
    std::vector<std::int64_t> row = {static_cast<std::int64_t>(summed), result, std::ssize(terms)};
    const auto add_list = [&](const auto& list) {
      row.push_back(std::ssize(list));
      row.insert(row.end(), list.begin(), list.end());
    };
    add_list(extents);
    add_list(variables);
    for (const auto& [space, offset, strides, divides] : terms) {
      row.insert(row.end(), {static_cast<std::int64_t>(space), offset, divides ? 1 : 0});
      add_list(strides);
    }
    return row;
  };
  return {{"contractions", integer_table(items, row_of)}};
}

std::vector<Type> Contract::infer(Types operands) const {
  expect_operands(name(), operands, operands.size() < 3 ? 2 : 3);
  check_spaces(name(), operands);
  const Type work{DType::float64, {operands[1].shape[0], work_size_}};
  if (operands.size() == 3) expect_types(name(), operands, {operands[0], operands[1], work});
  return {work};
}

double Contract::flops(Types operands) const {
  double additions = 0;
  for (const Contraction& contraction : contractions_.items)
    additions += static_cast<double>(contraction.size()) * static_cast<double>(contraction.terms.size());
  return additions * static_cast<double>(operands[1].shape[0]);
}

void Contract::evaluate(Views operands, Views results) const {
  if (operands.size() == 3) carry_over(operands[2], results[0]);
  for (std::int64_t index = 0; index < case_count(results[0]); ++index) {
    const Spaces spaces{{{operands[0], 0}, {operands[1], index}, {results[0], index}}};
    for (const Contraction& contraction : contractions_.items) contract(contraction, semiring_, spaces);
  }
}

std::vector<Type> TraceBack::infer(Types operands) const {
  expect_operands(name(), operands, 3);
  check_spaces(name(), operands);
  return {{DType::int64,
           {operands[2].shape[0], std::ranges::count(contractions_.items, 1, &Contraction::summed)}}};
}

void TraceBack::evaluate(Views operands, Views results) const {
  for (std::int64_t index = 0; index < case_count(results[0]); ++index) {
    const Spaces spaces{{{operands[0], 0}, {operands[1], index}, {operands[2], index}}};
    std::for_each(contractions_.items.rbegin(), contractions_.items.rend(),
                  [&](const Contraction& contraction) {
                    if (contraction.summed == 0) return;
                    Position position{};
                    for (std::size_t axis = 1; axis < contraction.extents.size(); ++axis)
                      position[axis] = get<std::int64_t>(results[0], {index, contraction.variables[axis]});
                    std::int64_t best = 0;
                    for (double peak = kImpossible; position[0] < contraction.extents[0]; ++position[0]) {
                      if (const double product = product_at(contraction, spaces, position); product > peak) {
                        peak = product;
                        best = position[0];
                      }
                    }
                    put<std::int64_t>(results[0], {index, contraction.variables[0]}, best);
                  });
  }
}

}  // namespace plait::ops
