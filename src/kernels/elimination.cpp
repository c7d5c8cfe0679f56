#include "kernels/elimination.hpp"

#include <algorithm>
#include <cmath>

#include "base/memory.hpp"
#include "kernels/fetch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/elimination.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

/// The vector at `at` of i times a complex row.
template <class T>
HWY_INLINE Vec<T> load_times_i(const T* row, std::int64_t at) {
#if HWY_TARGET == HWY_SCALAR
  return splat(at % 2 == 0 ? -row[at + 1] : row[at - 1]);
#else
  const Vec<T> swapped = hn::Reverse2(Tag<T>(), load(row + at));
  return hn::OddEven(swapped, hn::Neg(swapped));
#endif
}

template <class T>
T largest(const T* numbers, std::int64_t count) {
  if (count < kLanes<T>) {
    T most = 0;
    for (std::int64_t i = 0; i < count; ++i) most = std::max(most, std::abs(numbers[i]));
    return most;
  }
  Vec<T> most = hn::Abs(load(numbers + count - kLanes<T>));
  for (std::int64_t i = 0; i < count - kLanes<T>; i += kLanes<T>)
    most = hn::Max(most, hn::Abs(load(numbers + i)));
  return hn::GetLane(hn::MaxOfLanes(Tag<T>(), most));
}

template <class T, bool kIsComplex>
void subtract_multiples(const T* pivot_row, const T* factors, Rows<T> into, std::int64_t rows,
                        std::int64_t columns) {
  for (std::int64_t row = 0; row < rows; ++row) {
    const Vec<T> real = splat(factors[kIsComplex ? 2 * row : row]);
    const Vec<T> imaginary = splat(kIsComplex ? factors[2 * row + 1] : 0);
    T* const target = into.at(row);
    for (std::int64_t i = 0; i < columns; i += kLanes<T>) {
      Vec<T> rest = hn::NegMulAdd(real, load(pivot_row + i), load(target + i));
      if constexpr (kIsComplex) rest = hn::NegMulAdd(imaginary, load_times_i(pivot_row, i), rest);
      store(rest, target + i);
    }
  }
}

template <class T, bool kIsComplex>
void pack(Rows<const T> from, Rows<T> panels, std::int64_t rows, std::int64_t columns) {
  constexpr std::int64_t kStep = (kIsComplex ? 2 : 1) * kPanelWidth<T>;
  for (std::int64_t first = 0; first < columns; first += kPanelWidth<T>) {
    const std::int64_t count = std::min(kPanelWidth<T>, columns - first);
    T* into = panels.at(first / kPanelWidth<T>);
    for (std::int64_t row = 0; row < rows; ++row, into += kStep) {
      const T* const source = from.at(row, first);
      for_each_vector<T>(
          count, [&](std::int64_t i, auto lanes) PLAIT_INLINE { store(load(source + i, lanes), into + i); });
      for (std::int64_t i = 0; kIsComplex && i < count; i += kLanes<T>)
        store(load_times_i(into, i), into + kPanelWidth<T> + i);
    }
  }
}

/// The columns that go to one vector of `into` are consecutive in `from`, so one permutation spreads them
/// out.
template <class T, bool kIsComplex>
void extend_add(Rows<const T> from, std::int64_t rows, std::span<const int> places, Rows<T> into,
                int row_shift, int column_shift) {
  constexpr int kParts = kIsComplex ? 2 : 1;
  using Index = hwy::MakeSigned<T>;
  const Tag<Index> indices;
  const auto column_of = [&](std::int64_t j) {
    return (places[j / kParts] + column_shift) * kParts + j % kParts;
  };
  const std::int64_t columns = kParts * std::ssize(places);
  for (std::int64_t j = 0, end = 0; j < columns; j = end) {
    const std::int64_t first = column_of(j) / kLanes<T> * kLanes<T>;
    const auto lanes = hn::Iota(indices, static_cast<Index>(first));
    auto sources = hn::Zero(indices);
    auto is_taken = hn::FirstN(indices, 0);
    for (; end < columns && column_of(end) < first + kLanes<T>; ++end) {
      const auto is_own = hn::Eq(lanes, hn::Set(indices, static_cast<Index>(column_of(end))));
      sources = hn::IfThenElse(is_own, hn::Set(indices, static_cast<Index>(end - j)), sources);
      is_taken = hn::Or(is_taken, is_own);
    }
    const auto spread = hn::IndicesFromVec(Tag<T>(), sources);
    const auto mask = hn::RebindMask(Tag<T>(), is_taken);
    const T* source = from.at(0, j);
    for (std::int64_t i = 0, last = std::min(rows, (end + kParts - 1) / kParts); i < last;
         ++i, source += from.pitch) {
      T* const target = into.at(places[i] + row_shift, first);
      fetch(source, 2 * kAlignment);
      fetch(target, 2 * kAlignment);
      store(hn::Add(load(target), hn::IfThenElseZero(mask, hn::TableLookupLanes(load(source), spread))),
            target);
    }
  }
}

/// Each row in turn takes the updates of all the pivots so far, and so is stored only once.
template <class T, int kSides>
int eliminate_sides(SmallFront<T>& front) {
  const int summed = front.summed;
  const int size = front.size;
  const std::array<Rows<T>, 2> rows = front.rows;
  const std::int64_t side_size = front.factors.pitch;
  int count = 0;
  // Stores the vector of each side's row i that begins at the column j.
  const auto update = [&](int i, std::int64_t j, const std::array<Rows<T>, 2>& into, int shift) PLAIT_INLINE {
    Vec<T> rest[kSides];
    PLAIT_UNROLL for (int s = 0; s < kSides; ++s) rest[s] = load(rows[s].at(i, j));
    const T* multiplier = front.factors.data + i - 1;
    for (int k = 0; k < count; ++k, multiplier += size - k - 1) {
      PLAIT_UNROLL for (int s = 0; s < kSides; ++s) rest[s] =
          hn::NegMulAdd(splat(multiplier[(kSides - 1 - s) * side_size]), load(rows[s].at(k, j)), rest[s]);
    }
    PLAIT_UNROLL for (int s = 0; s < kSides; ++s) store(rest[s], into[s].at(i - shift, j - shift));
  };

  Vec<T> growth = splat(front.growth);
  T* factor = front.factors.data;
  for (int i = 0; i < summed; ++i) {
    Vec<T> largest[kSides];
    PLAIT_UNROLL for (int s = 0; s < kSides; ++s) largest[s] = splat(T{0});
    for (std::int64_t j = i / kLanes<T> * kLanes<T>; j < size; j += kLanes<T>) {
      update(i, j, rows, 0);
      const auto is_spent = hn::FirstN(Tag<T>(), std::max<std::int64_t>(i - j, 0));
      PLAIT_UNROLL for (int s = 0; s < kSides; ++s) largest[s] =
          hn::Max(largest[s], hn::IfThenZeroElse(is_spent, hn::Abs(load(rows[s].at(i, j)))));
    }
    const T pivot = *rows[0].at(i, i);
    if (count < i || !(std::abs(pivot) >= front.least_pivot) ||
        !hn::AllTrue(Tag<T>(), hn::Le(hn::Mul(largest[0], splat(front.threshold)), splat(std::abs(pivot)))))
      continue;
    const T inverse = front.inverses[count++] = 1 / pivot;
    PLAIT_UNROLL for (int s = 0; s < kSides; ++s) {
      growth = hn::Max(growth, largest[s]);
      for (std::int64_t j = i + 1; j < size; j += kLanes<T>)
        store(hn::Mul(splat(inverse), load(rows[s].at(i, j))), factor + s * side_size + j - i - 1);
    }
    factor += size - i - 1;
  }
  for (int i = summed; i < size; ++i) {
    for (std::int64_t j = summed + (i - summed) / kLanes<T> * kLanes<T>; j < size; j += kLanes<T>)
      update(i, j, front.contribution, summed);
  }
  front.growth = hn::GetLane(hn::MaxOfLanes(Tag<T>(), growth));
  return count;
}

template <class T>
int eliminate(SmallFront<T>& front) {
  return front.sides == 1 ? eliminate_sides<T, 1>(front) : eliminate_sides<T, 2>(front);
}

template <class T, bool kIsComplex>
EliminationKernels<T> table() {
  return {largest<T>, subtract_multiples<T, kIsComplex>, pack<T, kIsComplex>, extend_add<T, kIsComplex>,
          kIsComplex ? nullptr : eliminate<T>};
}

PerType<EliminationKernels> elimination_tables(bool is_complex) {
  if (is_complex) return {table<float, true>(), table<double, true>()};
  return {table<float, false>(), table<double, false>()};
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(elimination_tables);
PerType<EliminationKernels> elimination_kernels(bool is_complex) {
  return HWY_DYNAMIC_DISPATCH(elimination_tables)(is_complex);
}

}  // namespace plait::cpu
#endif
