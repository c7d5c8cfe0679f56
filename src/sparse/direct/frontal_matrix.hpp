// The dense work of the multifrontal method.
#pragma once

#include <array>
#include <functional>
#include <vector>

#include "base/shape.hpp"
#include "kernels/elimination.hpp"
#include "kernels/gemm.hpp"
#include "sparse/direct/coefficients.hpp"
#include "sparse/direct/scalar.hpp"
#include "sparse/matrix/workers.hpp"

namespace plait::sparse {

/// Rows in one task of an update. It is a multiple of every panel's width.
inline constexpr std::int64_t kBandRows = 64;

/// What a front leaves for its parent: the upper triangle of each side. It is held in bands of rows, each
/// from its first diagonal entry onwards.
template <class T>
struct Contribution {
  /// The numbers in one side, with a line to spare for a vector that reads past the end.
  static std::int64_t size_of(std::int64_t order) { return start_of(order, order) + kPerLine<T>; }

  /// Row i, to be indexed by column.
  T* row(int side, std::int64_t i) const {
    return data + side * size_of(order) + start_of(order, i) - i / kBandRows * kBandRows;
  }
  static std::int64_t pitch_at(std::int64_t order, std::int64_t i) {
    return round_up(order, kPerLine<T>) - i / kBandRows * kBandRows;
  }

  T* data;
  std::int64_t order;

 private:
  static std::int64_t start_of(std::int64_t order, std::int64_t i) {
    const std::int64_t band = i / kBandRows;
    return i * pitch_at(order, i) + band * (band + 1) / 2 * kBandRows * kBandRows;
  }
};

/// A row of the inverse of D, whose blocks are 1x1 or 2x2. It is zero where the matrix proved singular.
template <class T>
struct InversePivot {
  T diagonal;
  T cross;      ///< In the partner's column.
  int partner;  ///< The other row of the block, or this one.
};

/// Lenient pivoting seldom delays a pivot, and refinement makes up for its growth. But along a chain that
/// growth can be exponential. Strict pivoting is nearly rook pivoting.
enum class Pivoting : std::uint8_t { lenient, strict };

/// The fully summed rows of one front at a time, which it factorises as L D U with threshold pivoting. Each
/// row is held as it was when it became a pivot: as a row of D U on the first side, and of D L' on the
/// second.
template <class T>
class FrontalMatrix {
 public:
  explicit FrontalMatrix(Symmetry symmetry);

  /// The numbers that a front needs, which are then enough for all smaller ones.
  static std::int64_t room_for(std::int64_t summed, std::int64_t size) { return summed * pitch_for(size); }
  void reserve(std::int64_t room, std::int64_t size);

  /// Starts on a front of zeros. If there are `workers`, they share the work on it.
  void reset(int summed, int size, const Workers* workers);
  T* row(int side, std::int64_t i) const { return rows_.data() + (side * height_ + i) * pitch_; }
  std::int64_t pitch() const { return pitch_; }
  /// A small front holds all its rows, and so is assembled at once.
  bool is_whole() const { return is_whole_; }

  /// Eliminates as many unknowns as it safely can, moving them to the front, and returns how many. It
  /// overwrites the contribution.
  int eliminate(const Contribution<T>& contribution);
  const InversePivot<T>& pivot(int k) const { return pivots_[k]; }
  /// Writes some rows of U, or of L', end to end, each from the column after its diagonal.
  void write_factors(int side, int first, int end, T* into) const;

  /// Calls `work(first, end)` for each band of `rows`, on several threads if `cycles` are enough to repay
  /// that.
  template <class Work>
  void for_each_band(std::int64_t rows, double cycles, const Work& work) const {
    const auto band = [&](std::int64_t i) { work(i * kBandRows, std::min(rows, (i + 1) * kBandRows)); };
    if (is_shared(rows, cycles)) return share(ceil_div(rows, kBandRows), std::cref(band));
    for (std::int64_t i = 0; i * kBandRows < rows; ++i) band(i);
  }

  /// For each side, the positions of its fully summed columns. They move with those.
  std::array<std::vector<int>, 2> labels;
  bool has_swapped = false;
  Pivoting pivoting = Pivoting::lenient;
  /// The largest entry in any pivot's row or column so far, over all fronts.
  RealOf<T> growth = 0;

 private:
  using Real = RealOf<T>;

  static std::int64_t pitch_for(std::int64_t size);
  bool is_shared(std::int64_t rows, double cycles) const {
    constexpr double kLeastCycles = 30'000;
    return workers_ != nullptr && rows > kBandRows && cycles > kLeastCycles;
  }
  void share(std::int64_t tasks, const std::function<void(std::int64_t)>& task) const;
  int other(int side) const { return sides_ - 1 - side; }
  bool is_hermitian() const { return kIsComplex<T> && symmetry_ == Symmetry::hermitian; }

  int eliminate_whole();
  int eliminate_windows(std::size_t level, int k, int end);
  int eliminate_window(int k, int end);
  int try_pivot(int k, int candidate, int end);
  bool try_pair(int k, int first, int second, int end);
  Real largest_in(int side, int i, int k) const;
  void swap_columns(int side, int i, int j, int k, int end);
  void subtract_pivot(int k, int first, int end);
  void scale_row(int side, int k, std::int64_t first, std::int64_t count, T sign, T* into,
                 std::int64_t stride) const;
  void write_multipliers(int side, int k, int end, std::int64_t first, std::int64_t count,
                         cpu::Rows<T> into) const;
  template <class Target>
  void update(int first_pivot, int end_pivot, int first, int rows, bool overwrites, const Target& target);

  Symmetry symmetry_;
  int sides_;
  cpu::GemmKernels<Real> gemm_;
  cpu::EliminationKernels<Real> kernels_;
  const Workers* workers_ = nullptr;
  std::int64_t summed_ = 0;
  std::int64_t size_ = 0;
  bool is_whole_ = false;
  std::int64_t height_ = 0;  // the rows that are held
  std::int64_t pitch_ = 0;
  Contribution<T> contribution_{};
  std::vector<InversePivot<T>> pivots_;
  Scratch<T> rows_;
  cpu::Rows<T> factors_{};  // of each side, if one kernel has found them all
  Scratch<T> multipliers_;
  Scratch<Real> panels_;
};

}  // namespace plait::sparse
