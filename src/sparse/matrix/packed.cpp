#include "sparse/matrix/packed.hpp"

#include "base/machine.hpp"
#include "sparse/matrix/import.hpp"

namespace plait::sparse {
namespace {

/// Fills the slots of a block's slices, and gives the long rows' values to `put_long(position, value)`.
/// `value_at` takes a position in CSR order.
template <class T, class ValueAt, class PutLong>
[[gnu::flatten]] void fill_block(const ops::SlicedPattern& pattern, std::int64_t block,
                                 const ValueAt& value_at, T* slots, const PutLong& put_long) {
  constexpr int kLanes = ops::SlicedPattern::kLanes;
  std::array starts = pattern.row_starts(block);
  const std::array row_in = pattern.rows_by_lane(block);
  slots += pattern.blocks[block].start.slot;
  const std::uint8_t* mask = pattern.masks.data() + pattern.blocks[block].start.slot / kLanes;
  for (int first = 0; const ops::SlicedPattern::Slice& slice : pattern.slices_of(block)) {
    std::array<std::int64_t, kLanes> next;
    for (std::int64_t& each : next) each = starts[row_in[first++]];
    for (const std::uint8_t* const end = mask + slice.steps; mask < end; ++mask, slots += kLanes) {
      const unsigned bits = *mask;
      if (bits == 0xff) {
#pragma GCC unroll 8
        for (int lane = 0; lane < kLanes; ++lane) slots[lane] = static_cast<T>(value_at(next[lane]++));
      } else {
#pragma GCC unroll 8
        for (int lane = 0; lane < kLanes; ++lane)
          slots[lane] = (bits >> lane & 1) != 0 ? static_cast<T>(value_at(next[lane]++)) : 0;
      }
    }
  }
  for (std::int64_t index = pattern.blocks[block].first_piece; index < pattern.blocks[block + 1].first_piece;
       ++index) {
    const auto [row, count, first] = pattern.pieces[index];
    for (std::int64_t at = first; at < first + count; ++at)
      put_long(at, value_at(starts[row % starts.size()]++));
  }
}

}  // namespace

bool have_one_pattern(const Packed& a, const Packed& b) {
  return a.pattern == b.pattern ||
         (a.pattern->entries == b.pattern->entries && a.pattern->digest() == b.pattern->digest());
}

std::vector<double> column_norms(const Packed& matrix) {
  std::vector<long double> squares(matrix.cols());
  matrix.for_each_entry([&](std::int64_t /*row*/, std::int64_t column, long double value) {
    squares[column] += value * value;
  });
  std::vector<double> norms(matrix.cols());
  std::ranges::transform(squares, norms.begin(),
                         [](long double sum) { return static_cast<double>(std::sqrt(sum)); });
  return norms;
}

Packed rounded(const Packed& matrix) {
  Array slots = Array::uninitialized(DType::float32, matrix.slots.shape());
  std::ranges::transform(matrix.slots.values<double>(), slots.mutable_values<float>().begin(),
                         [](double value) { return static_cast<float>(value); });
  return {matrix.pattern, slots};
}

Packed pack(std::shared_ptr<const ops::SlicedPattern> pattern, const Array& values, DType dtype,
            const Workers& workers) {
  const Array slots = Array::uninitialized(dtype, {pattern->slot_count()});
  ops::visit_wide_float(values.dtype(), [&]<class From>() {
    ops::visit_wide_float(dtype, [&]<class To>() {
      To* const into = slots.mutable_values<To>().data();
      const void* const from = values.data();
      for_each_block(*pattern, workers, [&](std::int64_t block) {
        fill_block(
            *pattern, block, [from](std::int64_t entry) { return load<From>(from, entry); }, into,
            [&](std::int64_t at, From value) {
              into[pattern->first_long_slot() + at] = static_cast<To>(value);
            });
      });
    });
  });
  return {std::move(pattern), slots};
}

Packed pack(const HostMatrix& matrix, DType dtype, const Workers& workers) {
  return pack(std::make_shared<ops::SlicedPattern>(matrix.pattern()), borrowed(matrix.values), dtype,
              workers);
}

Packed pack_rows(std::int64_t rows, std::int64_t cols, DType dtype, const AppendRows& append,
                 const Workers& workers, const RowBounds& bounds) {
  constexpr std::int64_t kBlockRows = ops::SlicedPattern::kBlockRows;
  constexpr std::int64_t kPartEntries = 1 << 16;
  const auto pattern = std::make_shared<ops::SlicedPattern>(cols);
  std::vector parts(workers.parts_of(rows), HostMatrix{cols});
  std::vector<double> long_values;
  Array slots = Array::uninitialized(dtype, {0});
  // Room that is never touched costs nothing, so there is twice what the rows so far suggest.
  const auto make_room = [&](std::int64_t filled) {
    const std::int64_t needed = pattern->slot_count();
    if (needed <= slots.size()) return;
    const auto slot_bytes = static_cast<double>(size_of(dtype) + sizeof(std::int32_t));
    check_memory(
        fmt::format("a matrix with {} entries in its first {} rows", pattern->entries, pattern->rows),
        static_cast<double>(needed) * slot_bytes, bounds.max_memory);
    const double growth =
        pattern->rows < rows ? 2 * static_cast<double>(rows) / static_cast<double>(pattern->rows) : 1;
    const double wanted = std::min(growth * static_cast<double>(needed),
                                   2 * std::max(bounds.entries, static_cast<double>(needed)));
    const auto room = static_cast<std::int64_t>(
        std::min(wanted, static_cast<double>(memory_limit(bounds.max_memory)) / slot_bytes));
    const Array old = std::exchange(slots, Array::uninitialized(dtype, {std::max(room, needed)}));
    std::memcpy(slots.mutable_data(), old.data(), filled * size_of(dtype));
    pattern->expected_slots = room;
  };

  ops::visit_wide_float(dtype, [&]<class T>() {
    for (std::int64_t done = 0; done < rows; done = pattern->rows) {
      const std::int64_t blocks =
          std::clamp<std::int64_t>(kPartEntries * done / kBlockRows / (pattern->entries + 1), 1, 64);
      const auto first_of = [&](std::int64_t part) {
        return std::min(rows, done + part * blocks * kBlockRows);
      };
      workers.run(std::ssize(parts), [&](std::int64_t index) {
        HostMatrix part = std::move(parts[index]);  // out of the cache line of its neighbours
        part.starts.resize(1);
        part.resize(0);
        append(static_cast<int>(index), part, first_of(index), first_of(index + 1));
        parts[index] = std::move(part);
      });
      const std::int64_t filled = pattern->first_long_slot();
      std::vector<std::int64_t> offsets;
      for (const HostMatrix& part : parts) {
        offsets.push_back(pattern->entries);
        pattern->append(part.pattern());
      }
      make_room(filled);
      long_values.resize(pattern->long_columns.size());
      workers.run(std::ssize(parts), [&](std::int64_t index) {
        for (std::int64_t row = first_of(index); row < first_of(index + 1); row += kBlockRows) {
          fill_block(
              *pattern, row / kBlockRows,
              [values = parts[index].values.data(), offset = offsets[index]](std::int64_t entry) {
                return values[entry - offset];
              },
              slots.mutable_values<T>().data(),
              [&](std::int64_t at, double value) { long_values[at] = value; });
        }
      });
    }
    std::ranges::transform(long_values, slots.mutable_values<T>().begin() + pattern->first_long_slot(),
                           [](double value) { return static_cast<T>(value); });
  });
  return {pattern, Array::borrow(dtype, {pattern->slot_count()}, slots.mutable_data(), slots.owner())};
}

Packed pack_complex_rows(std::int64_t rows, std::int64_t cols, DType dtype, const AppendRows& append,
                         const Workers& workers, const RowBounds& bounds) {
  const auto expand = [&](int worker, HostMatrix& real, std::int64_t first, std::int64_t end) {
    HostMatrix part{.cols = cols, .width = 2};
    append(worker, part, first / 2, end / 2);
    append_real_equivalent(real, part.pattern(), borrowed(part.values));
  };
  return pack_rows(2 * rows, 2 * cols, dtype, expand, workers, bounds);
}

HostMatrix unpack(const Packed& matrix, const Workers& workers, std::int64_t spare) {
  const ops::SlicedPattern& pattern = *matrix.pattern;
  HostMatrix host{matrix.cols()};
  host.reserve(matrix.rows(), pattern.entries + spare);
  host.resize(pattern.entries);
  host.starts.resize(matrix.rows() + 1);
  host.starts.back() = pattern.entries;
  ops::visit_wide_float(matrix.dtype(), [&]<class T>() {
    for_each_block(pattern, workers, [&, slots = matrix.slots.values<T>().data()](std::int64_t block) {
      std::array next = pattern.row_starts(block);
      std::copy_n(next.begin(), pattern.rows_in(block), &host.starts[block * next.size()]);
      pattern.for_each_slot(block, [&](std::uint64_t row, std::int32_t column, std::int64_t slot) {
        const std::int64_t entry = next[row % next.size()]++;
        host.columns[entry] = column;
        host.values[entry] = slots[slot];
      });
    });
  });
  return host;
}

}  // namespace plait::sparse
