// Arithmetic with its values in registers. All the moves are made for a few cache lines before any for the
// next, which also reads many streams at once, as suits memory best.
#include "kernels/chain.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/memory.hpp"
#include "kernels/fetch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/chain.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

/// The vectors in the accumulator: enough to outweigh choosing the move, and half of the registers.
constexpr int kHeldVectors = kRegisters / 2;
/// What comes from memory is quicker in shorter runs of each stream.
constexpr int kStreamedVectors = std::min(kHeldVectors, 8);
constexpr std::size_t kBytesAhead = 2048;

/// Some vectors of a row, side by side from the column `at`. The first and the last are moved by so many
/// columns, if they would otherwise stick out of the row.
struct Block {
  std::int64_t row;
  std::int64_t at;
  std::int64_t first_shift = 0;
  std::int64_t last_shift = 0;
};

/// Where the `kCount` vectors of a Block lie, for one value.
template <int kCount, class T>
class Vectors {
 public:
  HWY_INLINE Vectors(const Place& place, const Block& block)
      : data_(reinterpret_cast<T*>(place.data) + block.row * place.pitch + (block.at & place.mask)),
        first_shift_(block.first_shift & place.mask),
        last_shift_(block.last_shift & place.mask) {}

  HWY_INLINE T* operator[](int i) const {
    return data_ + (i * kLanes<T> + (i == 0 ? first_shift_ : 0) + (i == kCount - 1 ? last_shift_ : 0));
  }
  /// For a value that has one number for each row.
  HWY_INLINE T number() const { return *data_; }

 private:
  T* data_;
  std::int64_t first_shift_;
  std::int64_t last_shift_;
};

/// Makes the moves for `kCount` vectors, or for some `lanes` of one.
template <int kCount, class T, class Lanes>
HWY_INLINE void make_moves(std::span<const Move> moves, const Place* places, Block block, Lanes lanes,
                           Vec<T>* sums) {
  using V = Vec<T>;
  V held[kCount];
  static_assert(sizeof(held) <= Chain::kSpillBytes);
  PLAIT_UNROLL for (V& each : held) each = hn::Zero(Tag<T>());
  const auto change = [&](const auto& function)
                          PLAIT_INLINE { PLAIT_UNROLL for (V& each : held) each = function(each); };
  for (const Move move : moves) {
    const Vectors<kCount, T> data(places[move.value], block);
    // Calls `update(i, vector)` with each vector of an operand that `move.is_repeated` describes.
    const auto read = [&](const Vectors<kCount, T>& operand, const auto& update) PLAIT_INLINE {
      if (move.is_repeated) {
        const V number = splat(operand.number());
        PLAIT_UNROLL for (int i = 0; i < kCount; ++i) update(i, number);
      } else {
        PLAIT_UNROLL for (int i = 0; i < kCount; ++i) update(i, load(operand[i], lanes));
      }
    };
    const auto combine = [&](const auto& function) PLAIT_INLINE {
      read(data, [&](int i, V value) PLAIT_INLINE { held[i] = function(held[i], value); });
    };
    const auto combine_product = [&](const auto& function) PLAIT_INLINE {
      read({places[move.factor], block}, [&](int i, V factor) PLAIT_INLINE {
        held[i] = function(held[i], hn::Mul(load(data[i], lanes), factor));
      });
    };
    // One number that is neither NaN nor a zero, whose sign would matter, takes one instruction and not
    // three.
    const auto is_plain_bound = [&]()
                                    PLAIT_INLINE { return move.is_repeated && std::abs(data.number()) > 0; };
    switch (move.kind) {
      case Move::Kind::load: combine([](V /*a*/, V b) PLAIT_INLINE { return b; }); break;
      case Move::Kind::add: combine([](V a, V b) PLAIT_INLINE { return hn::Add(a, b); }); break;
      case Move::Kind::subtract: combine([](V a, V b) PLAIT_INLINE { return hn::Sub(a, b); }); break;
      case Move::Kind::subtract_from: combine([](V a, V b) PLAIT_INLINE { return hn::Sub(b, a); }); break;
      case Move::Kind::multiply: combine([](V a, V b) PLAIT_INLINE { return hn::Mul(a, b); }); break;
      case Move::Kind::divide: combine([](V a, V b) PLAIT_INLINE { return hn::Div(a, b); }); break;
      case Move::Kind::divide_into: combine([](V a, V b) PLAIT_INLINE { return hn::Div(b, a); }); break;
      case Move::Kind::minimum:
        if (is_plain_bound()) {
          change([bound = splat(data.number())](V a) PLAIT_INLINE { return at_most(bound, a); });
        } else {
          combine([](V a, V b) PLAIT_INLINE { return minimum(a, b); });
        }
        break;
      case Move::Kind::maximum:
        if (is_plain_bound()) {
          change([bound = splat(data.number())](V a) PLAIT_INLINE { return at_least(bound, a); });
        } else {
          combine([](V a, V b) PLAIT_INLINE { return maximum(a, b); });
        }
        break;
      case Move::Kind::add_product:
        combine_product([](V a, V b) PLAIT_INLINE { return hn::Add(a, b); });
        break;
      case Move::Kind::subtract_product:
        combine_product([](V a, V b) PLAIT_INLINE { return hn::Sub(a, b); });
        break;
      case Move::Kind::square: change([](V a) PLAIT_INLINE { return hn::Mul(a, a); }); break;
      case Move::Kind::negate: change([](V a) PLAIT_INLINE { return hn::Neg(a); }); break;
      case Move::Kind::abs: change([](V a) PLAIT_INLINE { return hn::Abs(a); }); break;
      case Move::Kind::sqrt: change([](V a) PLAIT_INLINE { return hn::Sqrt(a); }); break;
      case Move::Kind::round: change([](V a) PLAIT_INLINE { return hn::Round(a); }); break;
      case Move::Kind::store:
        PLAIT_UNROLL for (int i = 0; i < kCount; ++i) store(held[i], data[i], lanes);
        break;
      case Move::Kind::fetch:
        PLAIT_UNROLL for (std::size_t line = 0; line < sizeof(held) / kAlignment; ++line)
            fetch(data[0], kBytesAhead + line * kAlignment);
        break;
      case Move::Kind::sum: {
        V sum = held[0];
        if constexpr (!std::is_same_v<Lanes, Whole>)
          sum = hn::IfThenElseZero(hn::FirstN(Tag<T>(), lanes), sum);
        PLAIT_UNROLL for (int i = 1; i < kCount; ++i) sum = hn::Add(sum, held[i]);
        sums[move.value] = hn::Add(sums[move.value], sum);
        break;
      }
      case Move::Kind::accumulate:
        PLAIT_UNROLL for (int i = 0; i < kCount; ++i) {
          T* total = data[i];
          store(block.row == 0 ? held[i] : hn::Add(load(total, lanes), held[i]), total, lanes);
        }
        break;
      default: __builtin_unreachable();
    }
  }
}

/// Works through a row from `at` to `end`, `kCount` vectors at a time and then fewer. Those may be up to a
/// vector outside the row's `columns`, if the Chain may repeat.
template <int kCount, class T>
HWY_INLINE void run_row(const Chain& chain, const Place* places, std::int64_t row, std::int64_t at,
                        std::int64_t end, std::int64_t columns, Vec<T>* sums) {
  constexpr std::int64_t kStep = kCount * kLanes<T>;
  const std::span<const Move> moves = chain.moves;
  const bool is_too_wide = kCount > kStreamedVectors && moves[0].kind == Move::Kind::fetch;
  for (; at < end && !is_too_wide; at += kStep) {
    if (at + kStep > end) {
      if (!chain.may_repeat || columns < kStep || end - at <= kCount / 2 * kLanes<T>) break;
      at = end - kStep;
    }
    const Block block{row, at, std::max<std::int64_t>(-at, 0),
                      std::min<std::int64_t>(columns - at - kStep, 0)};
    make_moves<kCount, T>(moves, places, block, Whole(), sums);
  }
  if (at == end) return;
  if constexpr (kCount > 1) {
    run_row<kCount / 2, T>(chain, places, row, at, end, columns, sums);
  } else {
    make_moves<1, T>(moves, places, {row, at}, end - at, sums);
  }
}

/// The columns that whole vectors cover, so that most are aligned in the Chain's result. A vector that
/// crosses two cache lines costs twice as much to load, and more to store, and a stencil writes from an odd
/// column.
template <class T>
HWY_INLINE std::pair<std::int64_t, std::int64_t> covering(const Chain& chain, const Place* places,
                                                          std::int64_t columns) {
  if (!chain.may_repeat || columns < kLanes<T>) return {0, columns};
  const Place& result = places[chain.moves.back().value];
  const auto start = static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(result.data) / sizeof(T));
  const std::int64_t skew = result.pitch % kLanes<T> == 0 ? start % kLanes<T> : 0;
  const auto whole = [](std::int64_t count) { return (count + kLanes<T> - 1) & -kLanes<T>; };
  // One more vector may take another turn through the moves, which only a long row is worth.
  const bool aligns = whole(columns + skew) == whole(columns) || columns >= 4 * kHeldVectors * kLanes<T>;
  return aligns ? std::pair(-skew, whole(columns + skew) - skew) : std::pair(std::int64_t{0}, whole(columns));
}

template <class T>
void run_chain(const Chain& chain, const Place* places, std::int64_t rows, std::int64_t columns) {
  Vec<T> sums[Chain::kMostSums];
  const auto [begin, end] = covering<T>(chain, places, columns);
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::size_t i = 0; i < chain.totals.size(); ++i) sums[i] = hn::Zero(Tag<T>());
    run_row<kHeldVectors, T>(chain, places, row, begin, end, columns, sums);
    for (std::size_t i = 0; i < chain.totals.size(); ++i)
      reinterpret_cast<T*>(places[chain.totals[i]].data)[row] =
          hn::GetLane(hn::SumOfLanes(Tag<T>(), sums[i]));
  }
}

ChainKernel find_chain(DType dtype) { return dtype == DType::float32 ? run_chain<float> : run_chain<double>; }

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(find_chain);
ChainKernel chain_kernel(DType dtype) { return HWY_DYNAMIC_DISPATCH(find_chain)(dtype); }

}  // namespace plait::cpu
#endif
