// Elements become signed integers of the same order. Quicksort partitions those a vector at a time, and
// Batcher's bitonic network sorts the short parts.
#include "kernels/sort.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/sort.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

/// Beyond this many vectors, the network's extra steps cost more than a partition.
constexpr std::int64_t kMostVectorsInNetwork = 32;

/// Orders each lane against the one whose number differs by the bits of `kPartner`.
template <class Key, unsigned kPartner>
HWY_INLINE Vec<Key> exchange_lanes(Vec<Key> keys) {
  const Tag<Key> d;
  const Vec<Key> lanes = hn::Iota(d, 0);
  Vec<Key> others;
  if constexpr (kPartner == 1) {  // these two are quicker than a general permutation
    others = hn::Reverse2(d, keys);
  } else if constexpr (kPartner == 3) {
    others = hn::Reverse4(d, keys);
  } else {
    others = hn::TableLookupLanes(keys, hn::IndicesFromVec(d, hn::Xor(lanes, splat<Key>(kPartner))));
  }
  return hn::IfThenElse(hn::TestBit(lanes, splat<Key>(std::bit_floor(kPartner))), hn::Max(keys, others),
                        hn::Min(keys, others));
}

/// Sorts each bitonic run of `kRun` lanes.
template <class Key, unsigned kRun>
HWY_INLINE Vec<Key> merge_lanes(Vec<Key> keys) {
  if constexpr (kRun > 1) keys = merge_lanes<Key, kRun / 2>(exchange_lanes<Key, kRun / 2>(keys));
  return keys;
}

template <class Key, unsigned kRun>
HWY_INLINE Vec<Key> sort_lanes(Vec<Key> keys) {
  if constexpr (kRun > 1)
    keys = merge_lanes<Key, kRun / 2>(exchange_lanes<Key, kRun - 1>(sort_lanes<Key, kRun / 2>(keys)));
  return keys;
}

/// Every step puts the lesser key first. So any length acts as a power of two that ends in greatest keys,
/// whose steps can be left out.
template <class Key>
HWY_NOINLINE void sort_by_network(Key* keys, std::int64_t count, Key* spare) {
  constexpr std::int64_t kWidth = kLanes<Key>;
  const Tag<Key> d;
  const std::int64_t vectors = (count + kWidth - 1) / kWidth;
  const auto at = [&](std::int64_t vector) PLAIT_INLINE { return spare + vector * kWidth; };
  for_each_vector<Key>(count, [&](std::int64_t i, auto lanes) PLAIT_INLINE {
    Vec<Key> some = load(keys + i, lanes);
    if constexpr (!std::is_same_v<decltype(lanes), Whole>)
      some = hn::IfThenElse(hn::FirstN(d, lanes), some, splat(std::numeric_limits<Key>::max()));
    store(sort_lanes<Key, kWidth>(some), spare + i);
  });
  for (std::int64_t run = 1; run < vectors; run *= 2) {
    for (std::int64_t high = run; high < vectors; high = (high + 1) | run) {
      Key* const low = at(high ^ (2 * run - 1));
      const Vec<Key> a = load(low);
      const Vec<Key> b = hn::Reverse(d, load(at(high)));
      store(hn::Min(a, b), low);
      store(hn::Reverse(d, hn::Max(a, b)), at(high));
    }
    for (std::int64_t gap = run / 2; gap > 0; gap /= 2) {
      for (std::int64_t high = gap; high < vectors; high = (high + 1) | gap) {
        const Vec<Key> a = load(at(high - gap));
        const Vec<Key> b = load(at(high));
        store(hn::Min(a, b), at(high - gap));
        store(hn::Max(a, b), at(high));
      }
    }
    for (std::int64_t i = 0; i < vectors; ++i) store(merge_lanes<Key, kWidth>(load(at(i))), at(i));
  }
  copy_elements(spare, keys, count);
}

/// For each set of eight lanes, their numbers in order, four bits each.
constexpr auto kChosenLanes = [] {
  std::array<std::uint32_t, 256> table{};
  for (std::uint32_t set = 0; set < table.size(); ++set) {
    for (std::uint32_t lane = 8; lane-- > 0;) {
      if ((set >> lane & 1) != 0) table[set] = table[set] << 4 | lane;
    }
  }
  return table;
}();

/// Moves the chosen lanes to the front. Where Highway 1.0.3 does that by a table, g++ copies the whole table
/// to the stack at each use.
template <class Key>
HWY_INLINE Vec<Key> compress(Vec<Key> keys, hn::Mask<Tag<Key>> chosen) {
  if constexpr (kLanes<Key> == 1 || kLanes<Key> > 8) {
    return hn::Compress(keys, chosen);
  } else {
    using Bits = std::make_unsigned_t<Key>;
    std::array<std::uint8_t, 8> set;
    hn::StoreMaskBits(Tag<Key>(), chosen, set.data());
    const Vec<Bits> shifts = hn::ShiftLeft<2>(hn::Iota(Tag<Bits>(), 0));
    const Vec<Bits> lanes =
        hn::And(splat<Bits>(kChosenLanes[set[0]]) >> shifts, splat<Bits>(kLanes<Key> - 1));
    return hn::TableLookupLanes(keys, hn::IndicesFromVec(Tag<Key>(), lanes));
  }
}

/// Moves the keys that are less than `pivot` to the front, and returns their number.
template <class Key>
HWY_NOINLINE std::int64_t partition(Key* keys, std::int64_t count, Key pivot, Key* spare) {
  const Tag<Key> d;
  std::int64_t less = 0;
  std::int64_t i = 0;
  for (; i + kLanes<Key> <= count; i += kLanes<Key>) {
    const Vec<Key> some = load(keys + i);
    const auto is_less = hn::Lt(some, splat(pivot));
    store(compress<Key>(some, is_less), keys + less);
    store(compress<Key>(some, hn::Not(is_less)), spare + (i - less));
    less += static_cast<std::int64_t>(hn::CountTrue(d, is_less));
  }
  for (; i < count; ++i) {
    const Key key = keys[i];
    keys[less] = spare[i - less] = key;
    less += key < pivot ? 1 : 0;
  }
  copy_elements(spare, keys + less, count - less);
  return less;
}

/// Tukey's ninther.
template <class Key>
Key choose_pivot(const Key* keys, std::int64_t count) {
  const auto median = [](Key a, Key b, Key c) {
    return std::max(std::min(a, b), std::min(std::max(a, b), c));
  };
  const std::int64_t step = count / 9;
  const auto sample = [&](std::int64_t first) {
    const Key* from = keys + first * step + step / 2;
    return median(from[0], from[3 * step], from[6 * step]);
  };
  return median(sample(0), sample(1), sample(2));
}

/// After `depth` partitions the pivots have been bad, and the network, whose time no input changes, takes
/// over.
template <class Key>
void quicksort(Key* keys, std::int64_t count, int depth, Key* spare) {
  for (; count > kMostVectorsInNetwork * kLanes<Key> && depth > 0; --depth) {
    const Key pivot = choose_pivot(keys, count);
    std::int64_t done = partition(keys, count, pivot, spare);
    if (done > 0) {
      quicksort(keys, done, depth - 1, spare);
    } else {  // The pivot is the least key, so all that equal it are in place once they are in front.
      done = pivot == std::numeric_limits<Key>::max() ? count : partition<Key>(keys, count, pivot + 1, spare);
    }
    keys += done;
    count -= done;
  }
  if (count > 1) sort_by_network(keys, count, spare);
}

template <class Key>
HWY_NOINLINE void sort_keys(Key* keys, std::int64_t length, std::byte* spare) {
  quicksort(keys, length, 2 * std::bit_width(static_cast<std::uint64_t>(length)),
            reinterpret_cast<Key*>(spare));
}

template <class T>
void sort_integers(const std::byte* from, std::byte* into, std::int64_t length, bool is_descending,
                   std::byte* spare) {
  using Key = hwy::MakeSigned<T>;
  const Key flip = (is_descending ? -1 : 0) ^ (std::is_signed_v<T> ? 0 : std::numeric_limits<Key>::min());
  const auto* const values = reinterpret_cast<const Key*>(from);
  auto* const keys = reinterpret_cast<Key*>(into);
  const auto flip_all = [&](const Key* source) PLAIT_INLINE {
    for_each_vector<Key>(length, [&](std::int64_t i, auto lanes) PLAIT_INLINE {
      store(hn::Xor(load(source + i, lanes), splat(flip)), keys + i, lanes);
    });
  };
  flip_all(values);
  sort_keys(keys, length, spare);
  if (flip != 0) flip_all(keys);
}

/// A float's key is its magnitude with its sign, and so is the same for both zeros. Every NaN has the
/// greatest.
template <class T>
void sort_floats(const std::byte* from, std::byte* into, std::int64_t length, bool is_descending,
                 std::byte* spare) {
  using Key = hwy::MakeSigned<T>;
  static constexpr Key kGreatest = std::numeric_limits<Key>::max();
  static constexpr auto kInfinity = std::bit_cast<Key>(std::numeric_limits<T>::infinity());
  const Tag<Key> d;
  const Key flip = is_descending ? -1 : 0;
  const auto* const bits = reinterpret_cast<const Key*>(from);
  auto* const keys = reinterpret_cast<Key*>(into);

  auto is_lossy = hn::FirstN(d, 0);
  for_each_vector<Key>(length, [&](std::int64_t i, auto lanes) PLAIT_INLINE {
    const Vec<Key> x = load(bits + i, lanes);
    const Vec<Key> magnitude = hn::And(x, splat(kGreatest));
    const auto is_nan = hn::Gt(magnitude, splat(kInfinity));
    const Vec<Key> key = hn::IfThenElse(hn::Lt(x, hn::Zero(d)), hn::Neg(magnitude), magnitude);
    store(hn::Xor(hn::IfThenElse(is_nan, splat(kGreatest), key), splat(flip)), keys + i, lanes);
    is_lossy = hn::Or(is_lossy, hn::Or(is_nan, hn::Eq(x, hn::SignBit(d))));
  });
  sort_keys(keys, length, spare);

  const std::int64_t searched = hn::AllFalse(d, is_lossy) ? 0 : length;
  Key* const zeros = std::lower_bound(keys, keys + searched, flip);
  Key* const nans = std::lower_bound(keys, keys + searched, kGreatest ^ flip);
  for_each_vector<Key>(length, [&](std::int64_t i, auto lanes) PLAIT_INLINE {
    const Vec<Key> key = hn::Xor(load(keys + i, lanes), splat(flip));
    store(hn::Or(hn::Abs(key), hn::And(key, hn::SignBit(d))), keys + i, lanes);
  });
  // Only zeros and NaNs can be equal and yet differ, so putting those back in their order makes it stable.
  std::copy_if(bits, bits + searched, zeros, [](Key x) { return (x & kGreatest) == 0; });
  std::copy_if(bits, bits + searched, nans, [](Key x) { return (x & kGreatest) > kInfinity; });
}

SortKernel find_sort(DType dtype) {
  return visit_dtype(dtype, []<class T>() -> SortKernel {
    if constexpr (std::is_floating_point_v<T>) {
      return sort_floats<T>;
    } else if constexpr (sizeof(T) >= 4) {
      return sort_integers<T>;
    } else {
      return nullptr;
    }
  });
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(find_sort);
SortKernel sort_kernel(DType dtype) { return HWY_DYNAMIC_DISPATCH(find_sort)(dtype); }

}  // namespace plait::cpu
#endif
