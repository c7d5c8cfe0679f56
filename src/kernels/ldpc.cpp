#include "kernels/ldpc.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/interruption.hpp"
#include "kernels/fetch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/ldpc.cpp"
#include <hwy/foreach_target.h>

#include "kernels/ldpc_frames-inl.hpp"
#include "kernels/ldpc_rules-inl.hpp"
#include "kernels/transpose-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

using Layer = ops::TannerGraph::Layer;
/// A bit for each lane.
using LaneSet = std::uint32_t;

/// Posteriors of this size stay in the L2 cache while the messages stream through it.
constexpr std::size_t kCachedBytes = 1 << 18;

template <class T>
inline constexpr LaneSet kAllLanes = ~LaneSet{0} >> (32 - kLanes<T>);

template <class T>
HWY_INLINE LaneSet negative_lanes(Vec<T> values) {
  const Tag<hwy::MakeSigned<T>> integers;
  std::uint8_t bytes[8] = {};
  hn::StoreMaskBits(integers, hn::Lt(hn::BitCast(integers, values), hn::Zero(integers)), bytes);
  LaneSet lanes = 0;
  std::memcpy(&lanes, bytes, sizeof lanes);
  return lanes;
}

template <class T>
HWY_INLINE hn::Mask<Tag<T>> mask_of(LaneSet lanes) {
  std::uint8_t bytes[8] = {};
  std::memcpy(bytes, &lanes, sizeof lanes);
  return hn::LoadMaskBits(Tag<T>(), bytes);
}

template <class T>
HWY_INLINE Vec<T> ones_in(LaneSet lanes) {
  return hn::VecFromMask(Tag<T>(), mask_of<T>(lanes));
}

/// Updates `count` vectors of checks, from `first` on. The parities of the i-th are `parities[rows[i]]`.
template <class Rule, int kDegree = Rule::kMostUnrolled, class T = Rule::Number>
HWY_NOINLINE void update_layer(const Rule rule, const Checks<T>& first, std::int64_t count,
                               const std::int32_t* rows, const LaneSet* parities) {
  constexpr int kLeastUnrolled = 3;
  if constexpr (kDegree >= kLeastUnrolled) {
    if (first.degree != kDegree) return update_layer<Rule, kDegree - 1>(rule, first, count, rows, parities);
  }
  if (first.degree == 0) return;  // such checks have no places
  Checks<T> checks = first;
  for (std::int64_t i = 0; i < count; ++i, ++checks.places, checks.messages += checks.degree * kLanes<T>) {
    checks.parity = ones_in<T>(parities[rows[i]]);
    if constexpr (kDegree >= kLeastUnrolled) {
      if (constexpr std::int64_t kAhead = 8; checks.is_uncached && i + kAhead < count) {
        Checks<T> later = checks;
        later.places += kAhead;
        PLAIT_UNROLL for (int k = 0; k < kDegree; ++k) fetch(later.posterior(k), 0);
      }
      rule.template update_unrolled<kDegree>(checks);
    } else {
      rule.update(checks);
    }
  }
}

/// The frames in the lanes of a decoder, with a vector of posteriors for each bit.
template <class T>
class FrameLanes {
 public:
  FrameLanes(const DecodeJob& job, ops::Carver& memory)
      : job_(&job),
        graph_(job.op->graph().get()),
        frames_(job, memory),
        posteriors_(memory.take<T>(round_up(graph_->bit_count(), kLanes<T>) * kLanes<T>)),
        messages_(memory.take<T>(std::ssize(graph_->edges) * kLanes<T>)),
        signs_(memory.take<LaneSet>(graph_->bit_count())),
        parities_(memory.take<LaneSet>(graph_->check_count())) {
    for (T*& row : rows_) row = frames_.take_row(memory);
  }

  template <class Rule>
  void iterate(const Rule& rule) const {
    constexpr int kShift = std::countr_zero(std::uint64_t{kLanes<T>});
    const Vec<T> has_sent = ones_in<T>(begun_);
    const bool is_uncached = graph_->bit_count() * sizeof(Vec<T>) > kCachedBytes;
    for (const Layer& layer : graph_->layers) {
      const Checks<T> first{layer.degree, posteriors_, graph_->edges.data() + layer.first_edge,
                            layer.checks, kShift,      messages_ + layer.first_edge * kLanes<T>,
                            has_sent,     has_sent,    is_uncached};
      update_layer(rule, first, layer.checks, graph_->rows.data() + layer.first_check, parities_);
    }
  }

  /// Gives each idle lane a frame, while any are left. Returns whether any lane has one.
  HWY_NOINLINE bool refill() {
    const bool is_first = std::exchange(is_first_, false);
    if (is_first) std::fill_n(parities_, graph_->check_count(), 0);
    std::array<const T*, kLanes<T>> rows{};
    LaneSet fresh = 0;
    for (LaneSet idle = ~busy_ & kAllLanes<T>; idle != 0; idle &= idle - 1) {
      const int lane = std::countr_zero(idle);
      rows[lane] = frames_.begin(lanes_[lane], rows_[std::popcount(fresh)]);
      if (rows[lane] == nullptr) break;
      fresh |= LaneSet{1} << lane;
      if (const std::uint8_t* syndrome = frames_.syndrome_of(lanes_[lane].index))
        set_parities(lane, syndrome);
    }
    if (fresh != 0) {
      // Lanes that never get a frame take a copy of one, since stray bytes might be slow numbers.
      std::ranges::replace(rows, nullptr, rows[std::countr_zero(fresh)]);
      load_posteriors(rows, is_first ? kAllLanes<T> : fresh);
    }
    busy_ |= fresh;
    begun_ &= ~fresh;
    return busy_ != 0;
  }

  /// Counts `iterations` more, and ends the frames that meet their checks or have had enough.
  HWY_NOINLINE void retire(std::int64_t iterations) {
    begun_ = kAllLanes<T>;
    const LaneSet failing = failing_lanes();
    for (LaneSet left = busy_; left != 0; left &= left - 1) {
      const int lane = std::countr_zero(left);
      const bool is_satisfied = (failing >> lane & 1) == 0;
      lanes_[lane].iterations += iterations;
      if (!is_satisfied && lanes_[lane].iterations < job_->op->settings().max_iter) continue;
      write_bits(signs_, graph_->bit_count(), lane, job_->bits.at(lanes_[lane].index));
      frames_.end(lanes_[lane], is_satisfied, posteriors_ + lane, kLanes<T>);
      busy_ ^= LaneSet{1} << lane;
    }
  }

 private:
  void set_parities(int lane, const std::uint8_t* HWY_RESTRICT syndrome) {
    LaneSet* HWY_RESTRICT const parities = parities_;
    for (std::int64_t row = 0, rows = graph_->check_count(); row < rows; ++row)
      parities[row] = (parities[row] & ~(LaneSet{1} << lane)) | LaneSet{syndrome[row]} << lane;
  }

  static void write_bits(const LaneSet* signs, std::int64_t count, int lane,
                         std::uint8_t* HWY_RESTRICT bits) {
    for (std::int64_t bit = 0; bit < count; ++bit) bits[bit] = signs[bit] >> lane & 1;
  }

  void load_posteriors(const std::array<const T*, kLanes<T>>& rows, LaneSet lanes) {
    const auto is_taken = mask_of<T>(lanes);
    T* into = posteriors_;
    for (std::int64_t first = 0, bits = graph_->bit_count(); first < bits; first += kLanes<T>) {
      Vec<T> square[kLanes<T>];
      for (int i = 0; i < kLanes<T>; ++i) square[i] = load(rows[i] + first);
      transpose_square<T>(square);
      for (int i = 0; i < kLanes<T>; ++i, into += kLanes<T>)
        store(hn::IfThenElse(is_taken, square[i], load(into)), into);
    }
  }

  /// It also gathers the signs, which are far smaller than the posteriors and so quicker to look up.
  LaneSet failing_lanes() const {
    LaneSet* const signs = signs_;
    for (std::int64_t bit = 0, bits = graph_->bit_count(); bit < bits; ++bit)
      signs[bit] = negative_lanes<T>(load(posteriors_ + bit * kLanes<T>));
    LaneSet failing = ~busy_;
    for (const Layer& layer : graph_->layers) {
      for (std::int64_t i = 0; i < layer.checks && ~failing != 0; ++i) {
        LaneSet parity = parities_[graph_->rows[layer.first_check + i]];
        const std::int32_t* bit = graph_->edges.data() + layer.first_edge;
        for (std::int64_t k = 0; k < layer.degree; ++k) parity ^= signs[bit[k * layer.checks + i]];
        failing |= parity;
      }
    }
    return failing;
  }

  const DecodeJob* job_;
  const ops::TannerGraph* graph_;
  Frames<T> frames_;
  T* posteriors_;
  T* messages_;
  LaneSet* signs_;
  /// The lanes in which each row of the matrix must be odd.
  LaneSet* parities_;
  std::array<T*, kLanes<T>> rows_{};
  std::array<typename Frames<T>::Frame, kLanes<T>> lanes_{};
  LaneSet busy_ = 0;
  /// The lanes whose frames have had an iteration.
  LaneSet begun_ = 0;
  bool is_first_ = true;
};

/// One frame, whose checks fill the lanes.
template <class T>
class LoneFrame {
 public:
  LoneFrame(const DecodeJob& job, ops::Carver& memory)
      : job_(&job), graph_(job.op->graph().get()), frames_(job, memory), size_(staging_start(*graph_)) {
    std::int64_t messages = 0;
    for (const Layer& layer : graph_->layers) {
      const std::int64_t staged = layer.degree * round_up(layer.checks, kLanes<T>);
      size_ = std::max(size_, staging_start(*graph_) + staged + kLanes<T>);
      messages += staged;
    }
    posteriors_ = memory.take<T>(size_);
    messages_ = memory.take<T>(messages);
    parities_ = memory.take<LaneSet>(graph_->check_count());
  }

  /// Takes the next frame, if the last has ended. Returns whether there is one.
  HWY_NOINLINE bool refill() {
    if (std::exchange(is_busy_, true)) return true;
    const T* const llr = frames_.begin(frame_, posteriors_);
    if (llr == nullptr) return false;
    if (llr != posteriors_) std::copy_n(llr, graph_->bit_count(), posteriors_);
    // Spare lanes read these, and stray bytes might be slow numbers.
    std::fill(posteriors_ + graph_->bit_count(), posteriors_ + size_, 0);
    std::fill_n(parities_, graph_->check_count(), 0);
    const std::uint8_t* const syndrome = frames_.syndrome_of(frame_.index);
    for (const Layer& layer : graph_->layers) {
      const std::int32_t* const rows = rows_of(layer);
      for (std::int64_t i = 0; syndrome != nullptr && i < layer.checks; ++i)
        parities_[rows[i / kLanes<T>]] |= LaneSet{syndrome[rows[i]]} << (i % kLanes<T>);
    }
    return true;
  }

  template <class Rule>
  void iterate(const Rule& rule) const {
    const Vec<T> has_sent = ones_in<T>(frame_.iterations > 0 ? kAllLanes<T> : 0);
    T* messages = messages_;
    for (std::size_t index = 0; index < graph_->layers.size(); ++index) {
      const Layer& layer = graph_->layers[index];
      const VectorLayer& vectors = job_->layers[index];
      const std::int64_t count = vectors.pitch / kLanes<T>;
      gather(layer, vectors);
      update_layer(rule,
                   {layer.degree, posteriors_, vectors.places.data(), count, 0, messages, has_sent, has_sent},
                   count, rows_of(layer), parities_);
      scatter(layer, vectors);
      messages += std::int64_t{layer.degree} * vectors.pitch;
    }
  }

  /// Counts `iterations` more, and ends the frame if it meets its checks or has had enough.
  HWY_NOINLINE void retire(std::int64_t iterations) {
    frame_.iterations += iterations;
    const bool is_satisfied = meets_checks();
    if (!is_satisfied && frame_.iterations < job_->op->settings().max_iter) return;
    write_bits(posteriors_, graph_->bit_count(), job_->bits.at(frame_.index));
    frames_.end(frame_, is_satisfied, posteriors_, 1);
    is_busy_ = false;
  }

 private:
  const std::int32_t* rows_of(const Layer& layer) const { return graph_->rows.data() + layer.first_check; }

  static void write_bits(const T* posteriors, std::int64_t count, std::uint8_t* HWY_RESTRICT bits) {
    for (std::int64_t bit = 0; bit < count; ++bit) bits[bit] = posteriors[bit] < 0 ? 1 : 0;
  }

  HWY_NOINLINE void gather(const Layer& layer, const VectorLayer& vectors) const {
    T* const all = posteriors_;
    // What overruns a run is overwritten by the next.
    for (const auto [bit, place, length] : vectors.runs) store(load(all + bit), all + place);
    for_each_scattered(layer, vectors, [](T& posterior, T& staged) { staged = posterior; });
  }

  HWY_NOINLINE void scatter(const Layer& layer, const VectorLayer& vectors) const {
    T* const all = posteriors_;
    for (const auto [bit, place, length] : vectors.runs)
      hn::BlendedStore(load(all + place), hn::FirstN(Tag<T>(), length), Tag<T>(), all + bit);
    for_each_scattered(layer, vectors, [](T& posterior, T& staged) { posterior = staged; });
  }

  template <class Visit>
  HWY_INLINE void for_each_scattered(const Layer layer, const VectorLayer& vectors,
                                     const Visit& visit) const {
    if (!vectors.is_scattered) return;
    const std::int32_t* bits = graph_->edges.data() + layer.first_edge;
    T* const all = posteriors_;
    T* staged = all + staging_start(*graph_);
    for (std::int64_t k = 0; k < layer.degree; ++k, bits += layer.checks, staged += vectors.pitch) {
      _Pragma("GCC unroll 4") for (std::int64_t i = 0; i < layer.checks; ++i) visit(all[bits[i]], staged[i]);
    }
  }

  bool meets_checks() const {
    for (std::size_t index = 0; index < graph_->layers.size(); ++index) {
      const Layer& layer = graph_->layers[index];
      const VectorLayer& vectors = job_->layers[index];
      gather(layer, vectors);
      for (std::int64_t i = 0, count = vectors.pitch / kLanes<T>; i < count; ++i) {
        Vec<T> parity = ones_in<T>(parities_[rows_of(layer)[i]]);
        for (std::int64_t k = 0; k < layer.degree; ++k)
          parity = hn::Xor(parity, load(posteriors_ + vectors.places[k * count + i]));
        const LaneSet odd = negative_lanes<T>(parity);
        if (odd != 0 && i * kLanes<T> + std::countr_zero(odd) < layer.checks) return false;
      }
    }
    return true;
  }

  const DecodeJob* job_;
  const ops::TannerGraph* graph_;
  Frames<T> frames_;
  Frames<T>::Frame frame_;
  bool is_busy_ = false;
  /// Of the posteriors, with the staging area.
  std::int64_t size_;
  T* posteriors_ = nullptr;
  T* messages_ = nullptr;
  /// The lanes that must be odd. Those of a layer's i-th vector take the place of its i-th check's row.
  LaneSet* parities_ = nullptr;
};

template <class Rule, template <class> class Lanes>
void decode_frames(const DecodeJob& job, ops::Carver& memory) {
  const Rule rule(*job.op, memory);
  Lanes<typename Rule::Number> lanes(job, memory);
  const bool iterates = job.op->settings().max_iter > 0;
  while (job.frames > 0 && lanes.refill()) {
    poll_interruption();
    if (iterates) lanes.iterate(rule);
    lanes.retire(iterates ? 1 : 0);
  }
}

template <class Rule>
LdpcKernel kernel_of(double cycles) {
  return {decode_frames<Rule, FrameLanes>, decode_frames<Rule, LoneFrame>, kLanes<typename Rule::Number>,
          cycles};
}

LdpcKernels ldpc_table() {
  return {kernel_of<MinSum<std::int16_t>>(8), kernel_of<MinSum<float>>(9), kernel_of<SumProduct>(36)};
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(ldpc_table);
LdpcKernels ldpc_kernels() { return HWY_DYNAMIC_DISPATCH(ldpc_table)(); }

}  // namespace plait::cpu
#endif
