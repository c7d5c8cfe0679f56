#include "sparse/matrix/product_rows.hpp"

#include <bit>

namespace plait::sparse {
namespace {

constexpr unsigned kWordBits = 64;

/// With shorter rows than this, it is quicker to note each column and to sort them than to merge words.
constexpr std::int64_t kShortestInWords = 10;

bool is_shifted_by(const HostMatrix& matrix, std::int64_t row, int shift) {
  if (row == 0) return false;
  const std::span before = matrix.pattern().row(row - 1);
  const std::span own = matrix.pattern().row(row);
  if (own.empty() || before.empty()) return own.size() == before.size();
  // One test that an unstructured mesh nearly always fails, and so is predicted.
  const auto unlike = ((own.front() - before.front()) ^ shift) | ((own.back() - before.back()) ^ shift) |
                      (std::ssize(own) ^ std::ssize(before));
  return unlike == 0 &&
         std::ranges::equal(own, before, [&](std::int32_t a, std::int32_t b) { return a - b == shift; });
}

}  // namespace

BitRows::BitRows(const HostMatrix& matrix, const Workers& workers)
    : words(matrix.entries() >= kShortestInWords * matrix.rows() ? matrix.entries() : 0),
      counts(matrix.rows()),
      is_shifted(matrix.rows()) {
  workers.share(matrix.rows(), [&](int /*part*/, std::int64_t first, std::int64_t end) {
    for (std::int64_t row = first; row < end; ++row) {
      is_shifted[row] = is_shifted_by(matrix, row, 1) ? 1 : 0;
      if (words.empty()) continue;
      std::int64_t last = matrix.starts[row] - 1;
      Word word{0, -1};
      for (const std::uint32_t column : matrix.pattern().row(row)) {
        const auto index = static_cast<std::int32_t>(column / kWordBits);
        const std::uint64_t is_same = index == word.index ? 1 : 0;
        word = {(word.bits & -is_same) | std::uint64_t{1} << column % kWordBits, index};
        words[last += 1 - static_cast<std::int64_t>(is_same)] = word;
      }
      counts[row] = static_cast<std::int32_t>(last + 1 - matrix.starts[row]);
    }
  });
}

ProductRows::ProductRows(const HostMatrix& a, const HostMatrix& b, const BitRows& bits_of_b)
    : a_(&a),
      b_(&b),
      bits_of_b_(&bits_of_b),
      sums_(b.cols),
      bits_(b.cols / kWordBits + 1),
      found_(bits_.size() + 1),
      sorted_(bits_.size()) {}

std::optional<int> ProductRows::shift_of(std::int64_t row) const {
  if (is_shifted_by(*a_, row, 0)) return 0;
  const auto is_shifted = [&](std::int32_t middle) { return bits_of_b_->is_shifted[middle] != 0; };
  if (is_shifted_by(*a_, row, 1) && std::ranges::all_of(a_->pattern().row(row), is_shifted)) return 1;
  return std::nullopt;
}

void ProductRows::append_columns(HostMatrix& into, std::int64_t row) {
  std::size_t found = 0;
  std::int64_t terms = 0;
  for (const std::int32_t middle : a_->pattern().row(row)) {
    terms += b_->starts[middle + 1] - b_->starts[middle];
    for (const auto [bits, index] :
         std::span(bits_of_b_->words).subspan(b_->starts[middle], bits_of_b_->counts[middle])) {
      found_[found] = index;  // with no branch, which would often be mispredicted
      found += bits_[index] == 0 ? 1 : 0;
      bits_[index] |= bits;
    }
  }
  sort_columns(std::span(found_).first(found), sorted_.data());
  const std::int64_t start = into.entries();
  into.columns.resize(start + std::min(terms, static_cast<std::int64_t>(found * kWordBits)));
  std::int32_t* next = into.columns.data() + start;
  for (const std::uint32_t index : std::span(sorted_).first(found)) {
    for (std::uint64_t bits = std::exchange(bits_[index], 0); bits != 0; bits &= bits - 1)
      *next++ = static_cast<std::int32_t>(index * kWordBits + std::countr_zero(bits));
  }
  into.resize(next - into.columns.data());
}

void ProductRows::append(HostMatrix& into, std::int64_t first, std::int64_t end) {
  double* const sums = sums_.unlisted();
  for (std::int64_t row = first; row < end; ++row) {
    const std::optional<int> shift = row > first ? shift_of(row) : std::nullopt;
    if (!shift && bits_of_b_->words.empty()) {
      a_->for_each_in(
          row, [&](std::int32_t middle, double factor) { sums_.add_row(1, 1, 1, &factor, *b_, middle); });
      sums_.append_to(into);
      continue;
    }
    a_->for_each_in(row, [&](std::int32_t middle, double factor) {
      b_->for_each_in(middle, [&](std::int32_t column, double value) { sums[column] += factor * value; });
    });
    const std::int64_t start = into.entries();
    if (shift) {
      const std::int64_t length = start - into.starts.end()[-2];
      into.resize(start + length);
      std::transform(into.columns.begin() + start - length, into.columns.begin() + start,
                     into.columns.begin() + start,
                     [step = *shift](std::int32_t column) { return column + step; });
    } else {
      append_columns(into, row);
    }
    for (std::int64_t at = start; at < into.entries(); ++at)
      into.values[at] = std::exchange(sums[into.columns[at]], 0);
    into.end_row();
  }
}

HostMatrix multiply(const HostMatrix& a, const HostMatrix& b, const Workers& workers) {
  const BitRows bits(b, workers);
  return by_rows({b.cols}, a.rows(), std::max(a.entries(), b.entries()), workers,
                 [&](HostMatrix& part, std::int64_t first, std::int64_t end) {
                   ProductRows(a, b, bits).append(part, first, end);
                 });
}

}  // namespace plait::sparse
