// A group of lines is turned so that each has a lane, transformed in place in a buffer, and turned back.
// Term k of the buffer is a vector of real parts followed by one of imaginary parts.
#include "kernels/fft.hpp"

#include <algorithm>
#include <numbers>

#include "ops/fft.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/fft.cpp"
#include <hwy/foreach_target.h>

#include "kernels/transpose-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

static_assert(kLanes<float> <= kMostFftLanes);

/// Passes go depth first, until a part of the buffer takes at most half of the first-level cache.
constexpr std::int64_t kCachedBytes = 16 << 10;
/// Terms of adjacent lines are far apart, where the processor does not look ahead by itself.
constexpr std::int64_t kTermsAhead = 12;

template <class V>
struct Pair {
  V re;
  V im;

  HWY_INLINE Pair() {}  // NOLINT(modernize-use-equals-default): that would lack the target's attributes
  HWY_INLINE Pair(V real, V imaginary) : re(real), im(imaginary) {}
};

template <class V>
HWY_INLINE Pair<V> operator+(Pair<V> a, Pair<V> b) {
  return {hn::Add(a.re, b.re), hn::Add(a.im, b.im)};
}

template <class V>
HWY_INLINE Pair<V> operator-(Pair<V> a, Pair<V> b) {
  return {hn::Sub(a.re, b.re), hn::Sub(a.im, b.im)};
}

template <class V>
HWY_INLINE Pair<V> operator*(Pair<V> a, Pair<V> b) {
  return {hn::NegMulAdd(a.im, b.im, hn::Mul(a.re, b.re)), hn::MulAdd(a.im, b.re, hn::Mul(a.re, b.im))};
}

/// a - ib and a + ib.
template <class V>
HWY_INLINE void cross(Pair<V> a, Pair<V> b, Pair<V>& minus, Pair<V>& plus) {
  minus = {hn::Add(a.re, b.im), hn::Sub(a.im, b.re)};
  plus = {hn::Sub(a.re, b.im), hn::Add(a.im, b.re)};
}

template <class T>
using Term = Pair<Vec<T>>;
template <class T>
constexpr std::int64_t kTermSize = 2 * kLanes<T>;

template <class T>
HWY_INLINE Term<T> load_term(const T* from) {
  return {load(from), load(from + kLanes<T>)};
}

template <class T>
HWY_INLINE void store_term(Term<T> term, T* into) {
  store(term.re, into);
  store(term.im, into + kLanes<T>);
}

template <class T>
HWY_INLINE Term<T> splat_term(const T* number) {
  return {splat(number[0]), splat(number[1])};
}

// ---- Passes

template <class V>
HWY_INLINE void butterfly_4(Pair<V>& a, Pair<V>& b, Pair<V>& c, Pair<V>& d) {
  const Pair<V> even = a + c;
  const Pair<V> odd = b + d;
  cross(a - c, b - d, b, d);
  a = even + odd;
  c = even - odd;
}

/// Transforms `radix` terms, and passes each result to `put`. `kRadix` is 0 unless it is the radix.
template <class T, int kRadix, class Put>
HWY_INLINE void butterfly(Term<T>* x, int radix, const T* roots, const Put& put) {
  if constexpr (kRadix == 2) {
    put(0, x[0] + x[1]);
    put(1, x[0] - x[1]);
  } else if constexpr (kRadix == 4) {
    butterfly_4(x[0], x[1], x[2], x[3]);
    PLAIT_UNROLL for (int q = 0; q < 4; ++q) put(q, x[q]);
  } else if constexpr (kRadix == 8) {
    butterfly_4(x[0], x[2], x[4], x[6]);
    butterfly_4(x[1], x[3], x[5], x[7]);
    const Vec<T> half_root = splat(std::numbers::sqrt2_v<T> / 2);
    const auto eighth_turn = [&](Term<T> z) PLAIT_INLINE {
      return Term<T>{hn::Mul(hn::Add(z.re, z.im), half_root), hn::Mul(hn::Sub(z.im, z.re), half_root)};
    };
    const Term<T> first = eighth_turn(x[3]);
    put(0, x[0] + x[1]);
    put(4, x[0] - x[1]);
    put(1, x[2] + first);
    put(5, x[2] - first);
    cross(x[4], x[5], x[0], x[1]);
    put(2, x[0]);
    put(6, x[1]);
    cross(x[6], eighth_turn(x[7]), x[0], x[1]);
    put(3, x[0]);
    put(7, x[1]);
  } else {
    // Terms q and radix - q meet the same cosines, and opposite sines.
    Term<T> total = x[0];
    for (int q = 1; q <= radix / 2; ++q) {
      const Term<T> sum = x[q] + x[radix - q];
      x[radix - q] = x[radix - q] - x[q];
      x[q] = sum;
      total = total + sum;
    }
    put(0, total);
    HWY_UNROLL(3) for (int k = 1; k <= radix / 2; ++k) {
      Term<T> even = x[0];
      Term<T> odd{splat(T{0}), splat(T{0})};
      int power = 0;
      HWY_UNROLL(3) for (int q = 1; q <= radix / 2; ++q) {
        power += power + k < radix ? k : k - radix;
        const Term<T> root = splat_term(roots + 2 * power);
        even = {hn::MulAdd(x[q].re, root.re, even.re), hn::MulAdd(x[q].im, root.re, even.im)};
        odd = {hn::MulAdd(x[radix - q].re, root.im, odd.re), hn::MulAdd(x[radix - q].im, root.im, odd.im)};
      }
      cross(even, odd, even, odd);
      put(k, even);
      put(radix - k, odd);
    }
  }
}

/// Joins each `radix` transforms of length `span` among `count` terms.
template <class T, int kRadix>
void join(T* terms, std::int64_t count, std::int64_t span, int any_radix, const T* table) {
  const int radix = kRadix > 0 ? kRadix : any_radix;
  const std::int64_t stride = span * kTermSize<T>;
  for (T* block = terms; block < terms + count * kTermSize<T>; block += radix * stride) {
    for (std::int64_t k = 0; k < span; ++k) {
      T* first = block + k * kTermSize<T>;
      const T* twiddles = table + 2 * (radix + k * (radix - 1));
      Term<T> x[kRadix > 0 ? kRadix : ops::Fft::kLargestRadix];
      x[0] = load_term(first);
      HWY_UNROLL(8) for (int q = 1; q < radix; ++q) x[q] = load_term(first + q * stride);
      if (k > 0) {
        HWY_UNROLL(8) for (int q = 1; q < radix; ++q) x[q] = x[q] * splat_term(twiddles + 2 * (q - 1));
      }
      butterfly<T, kRadix>(x, radix, table,
                           [&](int q, Term<T> term) PLAIT_INLINE { store_term(term, first + q * stride); });
    }
  }
}

template <class T>
auto join_for(std::int64_t radix) {
  switch (radix) {
    case 2: return join<T, 2>;
    case 3: return join<T, 3>;
    case 4: return join<T, 4>;
    case 5: return join<T, 5>;
    case 7: return join<T, 7>;
    case 8: return join<T, 8>;
    default: return join<T, 0>;
  }
}

/// Runs the passes of `radices`, whose product is `count`.
template <class T>
void run_passes(T* terms, std::int64_t count, std::span<const std::int64_t> radices, const T* table) {
  const bool is_cached = count * kTermSize<T> * std::int64_t{sizeof(T)} <= kCachedBytes;
  if (!is_cached) {
    const std::int64_t part = count / radices.back();
    for (std::int64_t first = 0; first < count; first += part)
      run_passes(terms + first * kTermSize<T>, part, radices.first(radices.size() - 1), table);
  }
  std::int64_t span = 1;
  for (const std::int64_t radix : radices) {
    if (is_cached || span * radix == count)
      join_for<T>(radix)(terms, count, span, static_cast<int>(radix), table);
    table += 2 * (radix + span * (radix - 1));
    span *= radix;
  }
}

// ---- Real transforms

/// See `Fft::untangling_factor`.
template <class V>
HWY_INLINE void untangle_pair(Pair<V>& low, Pair<V>& high, Pair<V> factor) {
  const V half = hn::Set(hn::DFromV<V>(), 0.5);
  const Pair<V> sum{hn::Add(low.re, high.re), hn::Sub(low.im, high.im)};
  const Pair<V> odd = Pair<V>{hn::Sub(low.re, high.re), hn::Add(low.im, high.im)} * factor;
  low = {hn::MulAdd(sum.re, half, odd.re), hn::MulAdd(sum.im, half, odd.im)};
  high = {hn::MulSub(sum.re, half, odd.re), hn::NegMulAdd(sum.im, half, odd.im)};
}

/// For an inverse the buffer is in the order of the first pass, with its parts exchanged.
template <class T, bool kIsInverse>
void untangle_buffer(const FftGroup<T>& group) {
  const auto place = [&](std::int64_t k) {
    return group.buffer + (kIsInverse ? group.order[k] : k) * kTermSize<T>;
  };
  const auto turned = [](Term<T> z) PLAIT_INLINE { return kIsInverse ? Term<T>{z.im, z.re} : z; };
  const std::int64_t length = group.length;
  if (kIsInverse) {
    store(splat(T{0}), place(0));
    store(splat(T{0}), place(length));
  } else {
    store_term(load_term(place(0)), place(length));
  }
  for (std::int64_t k = 0; 2 * k <= length; ++k) {
    Term<T> low = turned(load_term(place(k)));
    Term<T> high = turned(load_term(place(length - k)));
    untangle_pair(low, high, splat_term(group.untangling + 2 * k));
    store_term(turned(low), place(k));
    store_term(turned(high), place(length - k));
  }
}

template <class T>
void untangle(const Untangling<T>& work) {
  const auto step = [&](auto d, std::int64_t k) PLAIT_INLINE {
    const std::int64_t mirror = work.length - k - static_cast<std::int64_t>(hn::Lanes(d)) + 1;
    Pair<hn::Vec<decltype(d)>> low;
    Pair<hn::Vec<decltype(d)>> high;
    Pair<hn::Vec<decltype(d)>> factor;
    hn::LoadInterleaved2(d, work.from + 2 * k, low.re, low.im);
    hn::LoadInterleaved2(d, work.from + 2 * (k == 0 && !work.is_inverse ? 0 : mirror), high.re, high.im);
    hn::LoadInterleaved2(d, work.factors + 2 * k, factor.re, factor.im);
    if (k == 0 && work.is_inverse) low.im = high.im = hn::Zero(d);
    const auto reversed = [&](auto z) PLAIT_INLINE {
      if constexpr (hn::MaxLanes(decltype(d)()) > 1) z = {hn::Reverse(d, z.re), hn::Reverse(d, z.im)};
      return z;
    };
    high = reversed(high);
    untangle_pair(low, high, factor);
    high = reversed(high);
    hn::StoreInterleaved2(low.re, low.im, d, work.into + 2 * k);
    hn::StoreInterleaved2(high.re, high.im, d, work.into + 2 * mirror);
  };
  for (std::int64_t k = work.begin; k < work.end;) {
    if (k > 0 && k + kLanes<T> <= work.end) {
      step(Tag<T>(), k);
      k += kLanes<T>;
    } else {
      step(hn::CappedTag<T, 1>(), k++);
    }
  }
}

// ---- In and out of the buffer

/// The distance between the lines, if they fill a vector and are evenly spaced. Otherwise 0.
template <class T>
std::int64_t spacing_of(const std::int64_t* starts, std::int64_t lines) {
  if (lines < kLanes<T> || kLanes<T> == 1) return 0;
  for (std::int64_t lane = 2; lane < lines; ++lane) {
    if (starts[lane] - starts[lane - 1] != starts[1] - starts[0]) return 0;
  }
  return starts[1] - starts[0];
}

/// Calls `square(offset, vector_of)` to cover lines whose numbers are contiguous with squares. A square
/// starts `offset` into each line, and `vector_of(i)` gives the term and the part of its column i. Returns
/// false if the lines are not of that kind.
template <class T, class Lines, class Square>
HWY_INLINE bool for_each_square(const Lines& lines, std::int64_t terms, const Square& square) {
  const bool is_interleaved = lines.term_stride == 2 && lines.part_stride == 1;
  const int shift = is_interleaved ? 1 : 0;
  const std::int64_t count = terms << shift;
  if ((!is_interleaved && lines.term_stride != 1) || count < kLanes<T>) return false;
  for (std::int64_t plane = 0; plane < 2 - shift; ++plane) {
    for (std::int64_t next = 0; next < count; next += kLanes<T>) {
      const std::int64_t first = std::min(next, count - kLanes<T>);  // the last overlaps the one before
      square(plane * lines.part_stride + first, [&](int i) PLAIT_INLINE {
        return std::pair((first + i) >> shift, plane | ((first + i) & shift));
      });
    }
  }
  return true;
}

template <class T>
void load_lines(const FftGroup<T>& group, std::int64_t terms) {
  const ComplexLines<const T> from = group.from;
  const auto place = [order = group.order, buffer = group.buffer, swap = group.swaps_operand ? 1 : 0](
                         std::int64_t k, std::int64_t part) {
    return buffer + (2 * std::int64_t{order[k]} + (part ^ swap)) * kLanes<T>;
  };
  const std::int64_t spacing = spacing_of<T>(from.starts, group.lines);
  if (spacing == 1 || (spacing == 2 && from.part_stride == 1)) {
    for (std::int64_t k = 0; k < terms; ++k) {
      const T* first = from.data + from.starts[0] + k * from.term_stride;
      const T* ahead = first + std::min(kTermsAhead, terms - 1 - k) * from.term_stride;
      __builtin_prefetch(ahead);
      __builtin_prefetch(ahead + (spacing == 1 ? from.part_stride : kLanes<T>));
      Term<T> term;
      if (spacing == 1) {
        term = {load(first), load(first + from.part_stride)};
      } else {
        hn::LoadInterleaved2(Tag<T>(), first, term.re, term.im);
      }
      store(term.re, place(k, 0));
      store(term.im, place(k, 1));
    }
    return;
  }
  // Spare lanes repeat the last line.
  const T* lines[kLanes<T>];
  for (std::int64_t i = 0; i < kLanes<T>; ++i)
    lines[i] = from.data + from.starts[std::min(i, group.lines - 1)];
  const auto square = [&](std::int64_t offset, const auto& vector_of) PLAIT_INLINE {
    Vec<T> rows[kLanes<T>];
    PLAIT_UNROLL for (int i = 0; i < kLanes<T>; ++i) rows[i] = load(lines[i] + offset);
    transpose_square<T>(rows);
    PLAIT_UNROLL for (int i = 0; i < kLanes<T>; ++i) store(rows[i], std::apply(place, vector_of(i)));
  };
  if (for_each_square<T>(from, terms, square)) return;
  for (std::int64_t k = 0; k < terms; ++k) {
    for (std::int64_t part = 0; part < 2; ++part) {
      T* vector = place(k, part);
      for (int i = 0; i < kLanes<T>; ++i)
        vector[i] = lines[i][k * from.term_stride + part * from.part_stride];
    }
  }
}

template <class T>
void store_lines(const FftGroup<T>& group, std::int64_t terms) {
  const ComplexLines<T> into = group.into;
  const std::int64_t lines = group.lines;
  const auto place = [buffer = group.buffer, swap = group.swaps_result ? 1 : 0](std::int64_t k,
                                                                                std::int64_t part) {
    return buffer + (2 * k + (part ^ swap)) * kLanes<T>;
  };
  const Vec<T> scale = splat(group.scale);
  const std::int64_t spacing = spacing_of<T>(into.starts, lines);
  if (spacing == 1 || (spacing == 2 && into.part_stride == 1)) {
    for (std::int64_t k = 0; k < terms; ++k) {
      T* first = into.data + into.starts[0] + k * into.term_stride;
      const T* ahead = first + std::min(kTermsAhead, terms - 1 - k) * into.term_stride;
      __builtin_prefetch(ahead, 1);
      __builtin_prefetch(ahead + (spacing == 1 ? into.part_stride : kLanes<T>), 1);
      const Term<T> term{hn::Mul(load(place(k, 0)), scale), hn::Mul(load(place(k, 1)), scale)};
      if (spacing == 1) {
        store(term.re, first);
        store(term.im, first + into.part_stride);
      } else {
        hn::StoreInterleaved2(term.re, term.im, Tag<T>(), first);
      }
    }
    return;
  }
  const auto square = [&](std::int64_t offset, const auto& vector_of) PLAIT_INLINE {
    Vec<T> rows[kLanes<T>];
    PLAIT_UNROLL for (int i = 0; i < kLanes<T>; ++i) rows[i] =
        hn::Mul(load(std::apply(place, vector_of(i))), scale);
    transpose_square<T>(rows);
    PLAIT_UNROLL for (int i = 0; i < kLanes<T>; ++i) {
      if (i < lines) store(rows[i], into.data + into.starts[i] + offset);
    }
  };
  if (for_each_square<T>(into, terms, square)) return;
  for (std::int64_t k = 0; k < terms; ++k) {
    for (std::int64_t part = 0; part < 2; ++part) {
      const T* vector = place(k, part);
      for (std::int64_t i = 0; i < lines; ++i)
        into.data[into.starts[i] + k * into.term_stride + part * into.part_stride] = vector[i] * group.scale;
    }
  }
}

template <class T>
void transform(const FftGroup<T>& group) {
  const bool reads_spectrum = group.untangling != nullptr && group.swaps_operand;
  const bool writes_spectrum = group.untangling != nullptr && !group.swaps_operand;
  load_lines(group, group.length + (reads_spectrum ? 1 : 0));
  if (reads_spectrum) untangle_buffer<T, true>(group);
  run_passes(group.buffer, group.length, group.radices, group.twiddles);
  if (writes_spectrum) untangle_buffer<T, false>(group);
  if (group.common_factors != nullptr) {
    for (std::int64_t k = 1; k < group.length; ++k) {
      T* term = group.buffer + k * kTermSize<T>;
      const Term<T> factor =
          load_term(group.lane_factors + k * kTermSize<T>) * splat_term(group.common_factors + 2 * k);
      store_term(load_term(term) * factor, term);
    }
  }
  store_lines(group, group.length + (writes_spectrum ? 1 : 0));
}

PerType<FftKernels> fft_table() {
  return {{kLanes<float>, transform<float>, untangle<float>},
          {kLanes<double>, transform<double>, untangle<double>}};
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(fft_table);
PerType<FftKernels> fft_kernels() { return HWY_DYNAMIC_DISPATCH(fft_table)(); }

}  // namespace plait::cpu
#endif
