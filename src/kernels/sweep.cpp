// Vector updates and sums. Memory is quickest when many streams are read at once, so all the moves are made
// for a few cache lines before any for the next.
#include "kernels/sweep.hpp"

#include "base/memory.hpp"
#include "kernels/fetch.hpp"
#include "ops/elementwise.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/sweep.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

/// The vectors in the accumulator: enough to outweigh choosing the move, and half of the fewest registers.
constexpr int kHeldVectors = 8;
constexpr std::size_t kBytesAhead = 1024;

template <class T>
HWY_NOINLINE void call(const Move& move, const Place<T>* places, std::int64_t at, std::int64_t count) {
  const auto bytes = [&](int value) { return reinterpret_cast<std::byte*>(places[value].at(at)); };
  if (move.kernel == nullptr)
    return move.loop(bytes(move.value),
                     std::array<const void*, 3>{bytes(move.left), bytes(move.right)}.data(), count);
  const std::array<Rows<const std::byte>, 2> arguments = {{{bytes(move.left)}, {bytes(move.right)}}};
  move.kernel({bytes(move.value)}, arguments.data(), 1, count);
}

/// Makes the moves for `kCount` vectors, or for some `lanes` of one.
template <int kCount, class T, class Lanes>
HWY_INLINE void make_moves(std::span<const Move> moves, const Place<T>* places, std::int64_t at, Lanes lanes,
                           Vec<T>* sums) {
  std::int64_t count = kCount * kLanes<T>;
  if constexpr (!std::is_same_v<Lanes, Whole>) count = lanes;
  Vec<T> held[kCount];
  static_assert(sizeof(held) <= kMostMovedBytes);
  const auto clear = [&]() PLAIT_INLINE { PLAIT_UNROLL for (auto& each : held) each = hn::Zero(Tag<T>()); };
  clear();
  for (const Move& move : moves) {
    T* const data = places[move.value].at(at);
    const auto combine = [&](const auto& function) PLAIT_INLINE {
      PLAIT_UNROLL for (int i = 0; i < kCount; ++i) held[i] =
          function(held[i], load(data + i * kLanes<T>, lanes));
    };
    switch (move.kind) {
      case Move::Kind::fetch:
        PLAIT_UNROLL for (std::size_t line = 0; line < sizeof(held) / kAlignment; ++line)
            fetch(data, kBytesAhead + line * kAlignment);
        break;
      case Move::Kind::load: combine([](Vec<T> /*a*/, Vec<T> b) PLAIT_INLINE { return b; }); break;
      case Move::Kind::add: combine([](Vec<T> a, Vec<T> b) PLAIT_INLINE { return hn::Add(a, b); }); break;
      case Move::Kind::subtract:
        combine([](Vec<T> a, Vec<T> b) PLAIT_INLINE { return hn::Sub(a, b); });
        break;
      case Move::Kind::subtract_from:
        combine([](Vec<T> a, Vec<T> b) PLAIT_INLINE { return hn::Sub(b, a); });
        break;
      case Move::Kind::multiply:
        combine([](Vec<T> a, Vec<T> b) PLAIT_INLINE { return hn::Mul(a, b); });
        break;
      case Move::Kind::store:
        PLAIT_UNROLL for (int i = 0; i < kCount; ++i) store(held[i], data + i * kLanes<T>, lanes);
        break;
      case Move::Kind::sum: {
        Vec<T> sum = kCount > 1 ? held[0] : hn::IfThenElseZero(hn::FirstN(Tag<T>(), count), held[0]);
        PLAIT_UNROLL for (int i = 1; i < kCount; ++i) sum = hn::Add(sum, held[i]);
        sums[move.value] = hn::Add(sums[move.value], sum);
        break;
      }
      case Move::Kind::call:
        call(move, places, at, count);
        clear();  // so that nothing is saved across the call
        break;
    }
  }
}

template <class T>
void run_moves(std::span<const Move> moves, const Place<T>* places, std::int64_t first, std::int64_t end,
               T* totals) {
  Vec<T> sums[ops::Elementwise::kMaxValues];
  for (const Move& move : moves) sums[move.value] = hn::Zero(Tag<T>());
  for (; first + kHeldVectors * kLanes<T> <= end; first += kHeldVectors * kLanes<T>)
    make_moves<kHeldVectors>(moves, places, first, Whole(), sums);
  for_each_vector<T>(end - first, [&](std::int64_t i, auto lanes)
                                      PLAIT_INLINE { make_moves<1>(moves, places, first + i, lanes, sums); });
  for (const Move& move : moves) {
    if (move.kind == Move::Kind::sum)
      totals[move.value] = hn::GetLane(hn::SumOfLanes(Tag<T>(), sums[move.value]));
  }
}

PerType<SweepKernels> sweep_tables() { return {{run_moves<float>}, {run_moves<double>}}; }

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(sweep_tables);
PerType<SweepKernels> sweep_kernels() { return HWY_DYNAMIC_DISPATCH(sweep_tables)(); }

}  // namespace plait::cpu
#endif
