// Elimination goes through nested windows of rows. When a window is done, one matrix product brings the rest
// of the enclosing window up to date. Pivots are sought only in the innermost, where every row is current. A
// row that has none stays in the window as that moves on, so in the end it has met all the others.
#include "sparse/direct/frontal_matrix.hpp"

#include <cstring>
#include <ranges>

#include "base/float_mode.hpp"
#include "base/interruption.hpp"

namespace plait::sparse {
namespace {

/// The rows that each window takes on at a time. The outermost is the depth of the largest products.
constexpr std::array kWindows = {192, 32, 8};

/// The shares of the largest entry that a pivot must have.
struct Thresholds {
  double symmetric;  ///< Of its row. A 2x2 pivot is sure to be found only if this is under a half.
  double row;
  /// A diagonal entry gives way to a larger one in the window unless it has this.
  double diagonal;
  double column;
};
constexpr Thresholds thresholds_of(Pivoting pivoting) {
  return pivoting == Pivoting::lenient ? Thresholds{0.01, 0.01, 0.1, 0} : Thresholds{0.3, 0.9, 1, 0.9};
}

/// A row this small counts as zero, since the square of its inverse would overflow.
template <class Real>
constexpr Real kNegligible = std::is_same_v<Real, float> ? 1e-18 : 1e-150;

}  // namespace

template <class T>
FrontalMatrix<T>::FrontalMatrix(Symmetry symmetry)
    : symmetry_(symmetry),
      sides_(symmetry == Symmetry::none ? 2 : 1),
      gemm_(cpu::pick<Real>(cpu::gemm_kernels())),
      kernels_(cpu::pick<Real>(cpu::elimination_kernels(kIsComplex<T>))) {}

// An odd number of lines keeps the rows out of each other's cache sets.
template <class T>
std::int64_t FrontalMatrix<T>::pitch_for(std::int64_t size) {
  const std::int64_t lines = ceil_div(size, kPerLine<T>);
  return (lines < 16 ? lines : lines | 1) * kPerLine<T>;
}

template <class T>
void FrontalMatrix<T>::reserve(std::int64_t room, std::int64_t size) {
  const std::int64_t operand = std::min<std::int64_t>(kWindows.front(), size) * round_up(size, kBandRows);
  const std::int64_t small = std::min<std::int64_t>(size, cpu::kSmallFront);
  rows_.reserve(sides_ * std::max(room, room_for(small, small)) + kPerLine<T>);
  multipliers_.reserve(std::max(operand, sides_ * (small * small / 2 + kPerLine<T>)));
  panels_.reserve(kParts<T> * kParts<T> * operand);
}

template <class T>
void FrontalMatrix<T>::share(std::int64_t tasks, const std::function<void(std::int64_t)>& task) const {
  workers_->run(tasks, [&](std::int64_t index) {
    const FloatMode mode(/*flush_denormals=*/true);
    task(index);
  });
}

template <class T>
void FrontalMatrix<T>::reset(int summed, int size, const Workers* workers) {
  workers_ = workers;
  summed_ = summed;
  size_ = size;
  pitch_ = pitch_for(size);
  has_swapped = false;
  if (std::ssize(pivots_) < summed) pivots_.resize(summed);
  is_whole_ = !kIsComplex<T> && size <= cpu::kSmallFront && pivoting == Pivoting::lenient;
  height_ = is_whole_ ? size : summed;
  factors_ = {};
  rows_.reserve(sides_ * height_ * pitch_ + kPerLine<T>);
  for_each_band(height_, 0.5 * summed * size, [&](std::int64_t first, std::int64_t end) {
    // An innermost window may reach back to any earlier column, but fills in what it reads there.
    for (int side = 0; side < sides_; ++side) {
      if (first == 0) {
        std::fill(row(side, first), row(side, end), T());
      } else {
        for (std::int64_t i = first; i < end; ++i) std::fill(row(side, i) + first, row(side, i + 1), T());
      }
    }
  });
}

template <class T>
int FrontalMatrix<T>::eliminate(const Contribution<T>& contribution) {
  contribution_ = contribution;
  const int count = eliminate_windows(0, is_whole_ ? eliminate_whole() : 0, summed_);
  if (count == 0 && !is_whole_)
    std::fill_n(contribution.data, sides_ * Contribution<T>::size_of(contribution.order), T());
  return count;
}

/// Takes the pivots that need no search, and writes the contribution so far.
template <class T>
int FrontalMatrix<T>::eliminate_whole() {
  if constexpr (kIsComplex<T>) {
    return 0;
  } else {
    const std::int64_t room = size_ * size_ / 2 + kPerLine<T>;
    const std::int64_t pitch = Contribution<T>::pitch_at(contribution_.order, 0);
    const Thresholds least = thresholds_of(pivoting);
    std::array<T, cpu::kSmallFront> inverses;
    cpu::SmallFront<T> front{
        .sides = sides_,
        .summed = static_cast<int>(summed_),
        .size = static_cast<int>(size_),
        .rows = {{{row(0, 0), pitch_}, {row(sides_ - 1, 0), pitch_}}},
        .contribution = {{{contribution_.row(0, 0), pitch}, {contribution_.row(sides_ - 1, 0), pitch}}},
        .threshold = static_cast<T>(sides_ == 2 ? least.diagonal : least.symmetric),
        .least_pivot = kNegligible<T>,
        .inverses = inverses.data(),
        .factors = {multipliers_.reserve(sides_ * room), room},
        .growth = growth};
    const int count = kernels_.eliminate(front);
    growth = front.growth;
    for (int k = 0; k < count; ++k) pivots_[k] = {inverses[k], T(), k};
    if (count == summed_) factors_ = front.factors;
    return count;
  }
}

/// Finds pivots among the rows from k to `end`, and returns the k that follows them.
template <class T>
int FrontalMatrix<T>::eliminate_windows(std::size_t level, int k, int end) {
  if (level == kWindows.size()) return eliminate_window(k, end);
  for (int stop = k; stop < end;) {
    // Where rows keep failing the window doubles, so that each is tried only a few times.
    stop = std::min(end, stop + std::max(kWindows[level], stop - k));
    const int next = eliminate_windows(level + 1, k, stop);
    if (next == k) continue;
    if (stop < end) {
      update(k, next, stop, end - stop, false, [&](int side, std::int64_t i) {
        return std::pair(cpu::Rows<T>{row(side, stop + i) + stop + i, pitch_}, size_ - stop - i);
      });
    }
    if (level == 0 && size_ > summed_) {
      update(k, next, summed_, contribution_.order, k == 0 && !is_whole_, [&](int side, std::int64_t i) {
        const std::int64_t pitch = Contribution<T>::pitch_at(contribution_.order, i);
        const std::int64_t whole_vectors =
            round_up(contribution_.order - i, ceil_div(gemm_.lanes, kParts<T>));
        return std::pair(cpu::Rows<T>{contribution_.row(side, i) + i, pitch}, whole_vectors);
      });
    }
    if (stop < end) poll_interruption();
    k = next;
  }
  return k;
}

template <class T>
int FrontalMatrix<T>::eliminate_window(int k, int end) {
  // The window's own square is kept whole, so that a swap exchanges whole rows and columns.
  for (int side = 0; side < sides_; ++side) {
    for (int i = k; i < end; ++i) {
      T* const own = row(side, i);
      for (int j = k; j < i + side; ++j) own[j] = conjugate_if(is_hermitian(), row(other(side), j)[i]);
    }
  }
  for (bool has_gained = true; has_gained;) {
    const int before = k;
    for (int candidate = k; candidate < end; candidate = std::max(candidate + 1, k)) {
      if (end - k > kWindows.front()) poll_interruption();
      k += try_pivot(k, candidate, end);
    }
    has_gained = k > before;
  }
  return k;
}

template <class T>
auto FrontalMatrix<T>::largest_in(int side, int i, int k) const -> Real {
  return kernels_.largest(reals_of(row(side, i) + k), kParts<T> * (size_ - k));
}

/// Returns how many unknowns it has eliminated with the candidate's row.
template <class T>
int FrontalMatrix<T>::try_pivot(int k, int candidate, int end) {
  T* const entries = row(0, candidate);
  if (is_hermitian()) entries[candidate] = std::real(entries[candidate]);
  const Thresholds least = thresholds_of(pivoting);
  const Real largest = largest_in(0, candidate, k);
  growth = std::max(growth, largest);
  const bool is_zero = largest < kNegligible<Real>;
  int column = candidate;
  if (!is_zero &&
      !(magnitude(entries[column]) >= (sides_ == 2 ? least.diagonal : least.symmetric) * largest)) {
    column = std::ranges::max_element(entries + k, entries + end, {}, magnitude<T>) - entries;
    if (sides_ == 1) return column != candidate && try_pair(k, candidate, column, end) ? 2 : 0;
    if (!(magnitude(entries[column]) >= least.row * largest)) return 0;
  }
  if (!is_zero && sides_ == 2) {
    const Real below = largest_in(1, column, k);
    if (!(magnitude(entries[column]) >= least.column * below)) return 0;
    growth = std::max(growth, below);
  }
  swap_columns(0, k, column, k, end);
  if (sides_ == 2) swap_columns(1, k, candidate, k, end);
  pivots_[k] = {is_zero ? T() : T(1) / row(0, k)[k], T(), k};
  subtract_pivot(k, k + 1, end);
  return 1;
}

/// A 2x2 pivot must bound the multipliers as a single one does (Duff and Reid).
template <class T>
bool FrontalMatrix<T>::try_pair(int k, int first, int second, int end) {
  if (first > second) std::swap(first, second);
  const auto largest_beside = [&](int i) {
    T* const entries = row(0, i);
    const std::array block = {std::exchange(entries[first], T()), std::exchange(entries[second], T())};
    const Real largest = largest_in(0, i, k);
    entries[first] = block[0];
    entries[second] = block[1];
    return largest;
  };
  const auto diagonal = [&](int i) { return is_hermitian() ? T(std::real(row(0, i)[i])) : row(0, i)[i]; };
  const T a = diagonal(first);
  const T b = row(0, first)[second];
  const T c = conjugate_if(is_hermitian(), b);
  const T d = diagonal(second);
  const T determinant = times(a, d) - times(b, c);
  const Real upper = largest_beside(first);
  const Real lower = largest_beside(second);
  const Real bound =
      std::max(magnitude(d) * upper + magnitude(b) * lower, magnitude(b) * upper + magnitude(a) * lower);
  // A determinant that has cancelled would be inexact.
  const Real size = magnitude(determinant);
  if (!(size >= thresholds_of(pivoting).symmetric * bound && size > magnitude(times(b, c)) / 2 &&
        size >= std::numeric_limits<Real>::min()))
    return false;

  swap_columns(0, k, first, k, end);
  swap_columns(0, k + 1, second, k, end);
  pivots_[k] = {d / determinant, -b / determinant, k + 1};
  pivots_[k + 1] = {a / determinant, -c / determinant, k};
  subtract_pivot(k, k + 2, end);
  subtract_pivot(k + 1, k + 2, end);
  return true;
}

/// The columns of one side are the rows of the other.
template <class T>
void FrontalMatrix<T>::swap_columns(int side, int i, int j, int k, int end) {
  if (i == j) return;
  has_swapped = true;
  std::swap(labels[side][i], labels[side][j]);
  for (int r = 0; r < end; ++r) std::swap(row(side, r)[i], row(side, r)[j]);
  std::swap_ranges(row(other(side), i) + k, row(other(side), i) + size_, row(other(side), j) + k);
}

/// Part of row k of U or of L', times `sign`.
template <class T>
[[gnu::always_inline]] inline void FrontalMatrix<T>::scale_row(int side, int k, std::int64_t first,
                                                               std::int64_t count, T sign, T* into,
                                                               std::int64_t stride) const {
  const T* const own = row(side, k) + first;
  const T diagonal = sign * pivots_[k].diagonal;
  if (pivots_[k].partner == k) {
    std::int64_t j = 0;
    for (; stride == 1 && j + kPerLine<T> <= count; j += kPerLine<T>) {  // which the compiler vectorises
      std::array<T, kPerLine<T>> line;
#pragma GCC unroll 16
      for (std::int64_t i = 0; i < kPerLine<T>; ++i) line[i] = times(diagonal, own[j + i]);
      std::memcpy(into + j, line.data(), sizeof line);
    }
    for (; j < count; ++j) into[j * stride] = times(diagonal, own[j]);
    return;
  }
  const T* const partner = row(side, pivots_[k].partner) + first;
  const T cross = sign * pivots_[k].cross;
  for (std::int64_t j = 0; j < count; ++j)
    into[j * stride] = times(diagonal, own[j]) + times(cross, partner[j]);
}

template <class T>
void FrontalMatrix<T>::write_factors(int side, int first, int end, T* into) const {
  if (factors_.data != nullptr) {  // and then there is one band
    std::copy_n(factors_.at(side), summed_ * (2 * size_ - summed_ - 1) / 2, into);
    return;
  }
  for (int k = first; k < end; ++k) {
    scale_row(side, k, k + 1, size_ - k - 1, 1, into, 1);
    if (pivots_[k].partner > k) into[0] = T();
    into += size_ - k - 1;
  }
}

/// Updates the rows of the window from `first`, in whole cache lines. What that spoils to their left is
/// spent.
template <class T>
void FrontalMatrix<T>::subtract_pivot(int k, int first, int end) {
  if (first == end) return;
  const std::int64_t start = first / kPerLine<T> * kPerLine<T>;
  const std::int64_t rows = end - first;
  T* const factors = multipliers_.reserve(rows);
  for (int side = 0; side < sides_; ++side) {
    scale_row(other(side), k, first, rows, 1, factors, 1);
    for (std::int64_t i = 0; is_hermitian() && i < rows; ++i) factors[i] = conjugate_if(true, factors[i]);
    kernels_.subtract_multiples(reals_of(row(side, k) + start), reals_of(factors),
                                {reals_of(row(side, first) + start), kParts<T> * pitch_}, rows,
                                kParts<T> * (round_up(size_, kPerLine<T>) - start));
  }
}

/// Negated and transposed, some columns of some rows of U or L'.
template <class T>
void FrontalMatrix<T>::write_multipliers(int side, int k, int end, std::int64_t first, std::int64_t count,
                                         cpu::Rows<T> into) const {
  // Four at a time, each row of the result takes one store.
  constexpr int kGroup = 4;
  const auto is_single = [&](int i) { return pivots_[i].partner == i; };
  for (T* target = into.data; k < end;) {
    if (k + kGroup > end || !std::ranges::all_of(std::views::iota(k, k + kGroup), is_single)) {
      scale_row(side, k++, first, count, -1, target++, into.pitch);
      continue;
    }
    std::array<T, kGroup> factors;
    for (int i = 0; i < kGroup; ++i) factors[i] = -pivots_[k + i].diagonal;
    const cpu::Rows<const T> from{row(side, k) + first, pitch_};
    for (std::int64_t j = 0; j < count; ++j) {
      const std::array group = {times(factors[0], *from.at(0, j)), times(factors[1], *from.at(1, j)),
                                times(factors[2], *from.at(2, j)), times(factors[3], *from.at(3, j))};
      std::memcpy(target + j * into.pitch, group.data(), sizeof group);
    }
    k += kGroup;
    target += kGroup;
  }
}

/// Subtracts the outer products of some pivots from the upper parts of `rows` rows from `first`.
/// `target(side, i)` gives where the band from the i-th of those begins on the diagonal, and its columns.
template <class T>
template <class Target>
void FrontalMatrix<T>::update(int first_pivot, int end_pivot, int first, int rows, bool overwrites,
                              const Target& target) {
  const std::int64_t depth = end_pivot - first_pivot;
  const std::int64_t columns = size_ - first;
  const std::int64_t width = gemm_.panel_width / kParts<T>;
  const std::int64_t panel_size = kParts<T> * depth * gemm_.panel_width;
  const std::int64_t pitch = depth < 32 ? depth : pitch_for(depth);
  const auto cycles = static_cast<double>(depth * columns);
  const bool has_threads = is_shared(rows, cycles * rows / 16);
  const cpu::Rows<Real> panels{panels_.reserve(round_up(columns, kBandRows) / width * panel_size),
                               panel_size};
  T* const multipliers = multipliers_.reserve((has_threads ? rows : kBandRows) * pitch);

  for (int side = 0; side < sides_; ++side) {
    for_each_band(columns, cycles, [&](std::int64_t begin, std::int64_t end) {
      kernels_.pack({reals_of(row(side, first_pivot) + first + begin), kParts<T> * pitch_},
                    panels.from(begin / width), depth, kParts<T> * (end - begin));
    });
    for_each_band(rows, cycles * rows / 16, [&](std::int64_t begin, std::int64_t end) {
      const std::int64_t height = end - begin;
      T* const left = multipliers + (has_threads ? begin * pitch : 0);
      write_multipliers(other(side), first_pivot, end_pivot, first + begin, height, {left, pitch});
      for (std::int64_t i = 0; is_hermitian() && i < height * pitch; ++i)
        left[i] = conjugate_if(true, left[i]);

      // The panels that the diagonal crosses have fewer rows.
      const auto [band, length] = target(side, begin);
      for (std::int64_t column = 0, count = 0; column < length; column += count) {
        count = column + width < height ? width : length - column;
        const cpu::Rows<Real> into{reals_of(band.at(0, column)), kParts<T> * band.pitch};
        gemm_.multiply({.rows = std::min(height, column + width),
                        .columns = kParts<T> * count,
                        .depth = kParts<T> * depth,
                        .a = {reals_of(left), kParts<T> * pitch},
                        .b = {panels.at((begin + column) / width), panel_size},
                        .c = into,
                        .finish = {.addend = {overwrites ? nullptr : into.data, into.pitch}}});
      }
    });
  }
}

template class FrontalMatrix<float>;
template class FrontalMatrix<double>;
template class FrontalMatrix<std::complex<float>>;
template class FrontalMatrix<std::complex<double>>;

}  // namespace plait::sparse
