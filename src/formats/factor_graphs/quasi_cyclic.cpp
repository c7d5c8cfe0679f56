// The base matrix of a quasi-cyclic code, whose entries stand for rotated identity matrices.
#include "base/limits.hpp"
#include "formats/factor_graphs/factor_graph_readers.hpp"

namespace plait::formats {
namespace {

struct Circulant {
  std::int32_t first_bit;
  std::int32_t shift;
  auto operator<=>(const Circulant&) const = default;
};

/// An entry is -1 for zeros, a shift, or several shifts that "&" joins.
void read_circulants(Scanner& scanner, std::int32_t first_bit, std::int64_t size,
                     std::vector<Circulant>& row) {
  const std::string_view entry = scanner.word("a shift");
  if (parse_integer(entry) == -1) return;
  for (std::size_t begin = 0, end = 0; end != std::string_view::npos; begin = end + 1) {
    end = entry.find('&', begin);
    const std::optional<std::int64_t> shift = parse_integer(entry.substr(begin, end - begin));
    if (!shift || *shift < 0)
      scanner.fail("expected a shift of 0 or more, or -1 for none, not {}", quote(entry));
    row.push_back({first_bit, static_cast<std::int32_t>(*shift % size)});
  }
}

}  // namespace

FactorGraphFile read_quasi_cyclic(const TextFile& file) {
  Scanner scanner(file, "#");
  const auto expect_more = [&](std::string_view line, std::int64_t count) {
    if (scanner.at_line_end()) scanner.fail("{} must have {} numbers, but it ends sooner", line, count);
  };
  const auto expect_no_more = [&](std::string_view line, std::int64_t count) {
    if (!scanner.at_line_end()) scanner.fail("{} must have {} numbers, but it has more", line, count);
  };
  constexpr std::string_view kHeader = "the first line (columns, rows, size of a block)";
  const std::int64_t bytes = std::ssize(file.text());
  const std::int64_t columns = scanner.integer("the number of columns", 1, bytes);
  expect_more(kHeader, 3);
  const std::int64_t rows = scanner.integer("the number of rows", 1, bytes);
  expect_more(kHeader, 3);
  const std::int64_t size = scanner.integer("the size of a block", 1,
                                            (limits::kUnlistedVariables + bytes) / std::max(columns, rows));
  expect_no_more(kHeader, 3);

  FactorList factors;
  at_line(scanner, [&] { factors.add_variables(columns * size, 2); });
  constexpr std::string_view kRow = "a row, by the first number in the file,";
  std::vector<Circulant> row;
  std::vector<std::int32_t> scope;
  for (std::int64_t i = 0; i < rows; ++i) {
    if (scanner.at_end()) scanner.fail("the header declares {} rows, but the file has only {}", rows, i);
    row.clear();
    for (std::int64_t column = 0; column < columns; ++column) {
      expect_more(kRow, columns);
      read_circulants(scanner, static_cast<std::int32_t>(column * size), size, row);
    }
    expect_no_more(kRow, columns);
    std::ranges::sort(row);
    if (const auto twice = std::ranges::adjacent_find(row); twice != row.end())
      scanner.fail("an entry has the shift {} twice", twice->shift);
    check_unlisted(scanner, file, 0, factors.edge_count() + std::ssize(row) * size);
    for (std::int64_t k = 0; k < size; ++k) {
      scope.clear();
      for (const auto [first_bit, shift] : row)
        scope.push_back(first_bit + static_cast<std::int32_t>((k + shift) % size));
      at_line(scanner, [&] { factors.add_factor(FactorKind::parity, scope, std::array{0.0}); });
    }
  }
  // AFF3CT adds which columns are sent. That is no part of the matrix: a punctured bit has an LLR of 0.
  if (!scanner.at_end()) {
    for (std::int64_t column = 0; column < columns; ++column)
      scanner.integer("a 0 or 1 of the puncturing pattern, after the last row", 0, 1);
  }
  expect_end(scanner, "the puncturing pattern");
  return {std::move(factors)};
}

}  // namespace plait::formats
