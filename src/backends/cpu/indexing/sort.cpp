// Elements become unsigned keys of the same order. The first few of a line are found in one pass, which skips
// what cannot beat the worst so far; a whole line is sorted by its digits.
#include <bit>

#include "backends/cpu/families.hpp"
#include "backends/cpu/odometer.hpp"
#include "ops/indexing.hpp"

namespace plait::cpu {
namespace {

/// Keys are made and tested this many at a time, in loops that the compiler makes into vector instructions.
constexpr std::int64_t kKeyBlock = 16;
/// Up to this many items, keeping them in order is quicker than selecting among them now and then.
constexpr std::int64_t kMostInserted = 32;
/// Up to this many, moving them all is quicker than a branch, which could not be predicted.
constexpr std::int64_t kMostShifted = 4;
/// Under this many items, counting digits costs more than comparing.
constexpr std::int64_t kLeastForRadix = 96;

template <class T>
using SortKey = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;

/// NaN is the largest, and both zeros are equal.
template <class T>
SortKey<T> key_of(T value) {
  using Key = SortKey<T>;
  constexpr int kSign = 8 * sizeof(Key) - 1;
  if constexpr (std::is_same_v<T, half>) {
    return key_of(static_cast<float>(value));
  } else if constexpr (std::is_floating_point_v<T>) {
    const auto bits = std::bit_cast<std::make_signed_t<Key>>(value);
    const auto magnitude = bits & std::numeric_limits<decltype(bits)>::max();
    const auto is_nan = magnitude > std::bit_cast<decltype(magnitude)>(std::numeric_limits<T>::infinity());
    const auto sign = static_cast<Key>(bits >> kSign);
    return (((static_cast<Key>(magnitude) ^ sign) - sign) ^ (Key{1} << kSign)) | (Key{0} - Key{is_nan});
  } else {
    return static_cast<Key>(value) ^ (Key{std::is_signed_v<T>} << kSign);
  }
}

template <class Key>
struct SortItem {
  Key key;
  std::uint32_t position;
  bool operator<(const SortItem& other) const {
    return key != other.key ? key < other.key : position < other.position;
  }
};

/// A stable sort by keys. `spare` has as much room. Returns where the result lies.
template <class Key>
SortItem<Key>* radix_sort(SortItem<Key>* items, SortItem<Key>* spare, std::int64_t count) {
  std::array<std::array<std::uint32_t, 256>, sizeof(Key)> counts{};
  const auto digit = [](const SortItem<Key>& item, std::size_t place) {
    return (item.key >> (8 * place)) & 255;
  };
  for (const SortItem<Key>& item : std::span(items, count)) {
#pragma GCC unroll 8
    for (std::size_t place = 0; place < sizeof(Key); ++place) ++counts[place][digit(item, place)];
  }
  for (std::size_t place = 0; place < sizeof(Key); ++place) {
    std::array<std::uint32_t, 256>& starts = counts[place];
    if (starts[digit(items[0], place)] == count) continue;
    std::uint32_t total = 0;
    for (std::uint32_t& start : starts) total += std::exchange(start, total);
    for (const SortItem<Key>& item : std::span(items, count)) spare[starts[digit(item, place)]++] = item;
    std::swap(items, spare);
  }
  return items;
}

/// Takes the keys of a line in order, and keeps the `wanted` least.
template <class Key>
class Selection {
 public:
  static std::int64_t capacity(std::int64_t wanted, std::int64_t length) {
    return wanted <= kMostInserted ? wanted : std::min(length, 3 * wanted);
  }

  /// `room` holds twice the capacity.
  Selection(std::int64_t wanted, std::int64_t length, SortItem<Key>* room)
      : wanted_(wanted), capacity_(capacity(wanted, length)), items_(room) {}

  void offer(const std::array<Key, kKeyBlock>& keys, std::int64_t first, std::int64_t count) {
    if (has_bound_) {
      int hits = 0;
      for (const Key key : keys) hits += key < bound_ ? 1 : 0;
      if (hits == 0) return;
    }
    // The candidates are listed without a branch, which could not be predicted.
    std::array<std::uint8_t, kKeyBlock> lanes;
    std::int64_t listed = 0;
    for (std::int64_t i = 0; i < count; ++i) {
      lanes[listed] = static_cast<std::uint8_t>(i);
      listed += !has_bound_ || keys[i] < bound_ ? 1 : 0;
    }
    for (const std::uint8_t i : std::span(lanes).first(listed)) {
      const SortItem<Key> item{keys[i], static_cast<std::uint32_t>(first + i)};
      if (wanted_ <= kMostInserted) {
        insert(item);
        continue;
      }
      if (size_ == capacity_) prune();
      items_[size_++] = item;
    }
  }

  /// The wanted items come first, in order.
  const SortItem<Key>* finish() {
    if (wanted_ <= kMostInserted) return items_;
    if (size_ >= kLeastForRadix) return radix_sort(items_, items_ + capacity_, size_);
    std::sort(items_, items_ + size_);
    return items_;
  }

 private:
  void insert(SortItem<Key> item) {
    if (has_bound_ && wanted_ <= kMostShifted) return shift_in(item);
    if (has_bound_ && item.key >= bound_) return;
    std::int64_t place = has_bound_ ? size_ - 1 : size_++;
    for (; place > 0 && item.key < items_[place - 1].key; --place) items_[place] = items_[place - 1];
    items_[place] = item;
    has_bound_ = size_ == wanted_;
    bound_ = items_[size_ - 1].key;
  }

  /// An item that is not wanted lands just past the others, where there is room.
  void shift_in(SortItem<Key> item) {
    std::int64_t place = 0;
    for (std::int64_t i = 0; i < wanted_; ++i) place += items_[i].key <= item.key ? 1 : 0;
    for (std::int64_t i = wanted_ - 1; i > 0; --i) items_[i] = items_[i - (i > place ? 1 : 0)];
    items_[place] = item;
    bound_ = items_[wanted_ - 1].key;
  }

  /// Items with equal keys stay in the order of their positions.
  void prune() {
    const SortItem<Key>* sorted = radix_sort(items_, items_ + capacity_, size_);
    if (sorted != items_) std::copy_n(sorted, wanted_, items_);
    size_ = wanted_;
    bound_ = items_[size_ - 1].key;
    has_bound_ = true;
  }

  std::int64_t wanted_;
  std::int64_t capacity_;
  SortItem<Key>* items_;
  std::int64_t size_ = 0;
  bool has_bound_ = false;
  Key bound_ = 0;  // a later item must be less than this
};

struct SortLine {
  const std::byte* from;
  std::int64_t from_stride;
  std::int64_t length;
  std::int64_t* into;
  std::int64_t into_stride;
  std::int64_t wanted;
  bool is_descending;
  std::byte* room;
};

template <class T>
void sort_line(const SortLine& line) {
  using Key = SortKey<T>;
  const Key flip = line.is_descending ? ~Key{0} : 0;
  Selection<Key> selection(line.wanted, line.length, reinterpret_cast<SortItem<Key>*>(line.room));
  std::array<Key, kKeyBlock> keys{};
  std::array<T, kKeyBlock> values{};
  for (std::int64_t first = 0; first < line.length; first += kKeyBlock) {
    const std::int64_t count = std::min(kKeyBlock, line.length - first);
    if (count == kKeyBlock && line.from_stride == 1 && !std::is_same_v<T, bool>) {
      std::memcpy(static_cast<void*>(values.data()), line.from + first * sizeof(T), sizeof(values));
    } else {
      for (std::int64_t i = 0; i < count; ++i) values[i] = load<T>(line.from, (first + i) * line.from_stride);
    }
    for (std::int64_t i = 0; i < kKeyBlock; ++i) keys[i] = key_of(values[i]) ^ flip;
    selection.offer(keys, first, count);
  }
  const SortItem<Key>* items = selection.finish();
  for (std::int64_t i = 0; i < line.wanted; ++i) line.into[i * line.into_stride] = items[i].position;
}

}  // namespace

bool lower_sort(const ir::Instr& instr, PlanBuilder& builder) {
  const auto* op = ops::op_of<ops::Sort>(instr);
  if (op == nullptr || instr.operand(0).shape()[op->axis()] > UINT32_MAX) return false;
  const Placed from = builder.place(instr.operand(0));
  const Placed into = builder.place(instr.result());
  const int axis = op->axis();
  const std::vector<int> order = order_ending_in(from.layout, {axis});
  const Odometer<2> lines({from.layout.permute(order), into.layout.permute(order)}, into.layout.rank() - 1);
  const std::int64_t length = from.layout.shape[axis];
  const std::int64_t wanted = into.layout.shape[axis];
  const auto sort = visit_dtype(from.dtype, []<class T>() { return &sort_line<T>; });
  const std::size_t item_bytes =
      size_of(from.dtype) == 8 ? sizeof(SortItem<std::uint64_t>) : sizeof(SortItem<std::uint32_t>);
  const std::size_t room = 2 * Selection<std::uint32_t>::capacity(wanted, length) * item_bytes;
  // One line needs room only once, and not for each thread.
  const Address shared = lines.size() == 1 ? builder.scratch(room) : Address();

  const auto run = [=, is_descending = op->is_descending(), most_given = from.length(axis),
                    most_kept = into.length(axis)](const Frame& frame, Range range) {
    const std::int64_t given = most_given.in(frame);
    const std::int64_t kept = std::min(given, most_kept.in(frame));
    if (kept == 0) return;
    lines.for_each(range, [&](std::int64_t /*line*/, const auto& starts) {
      sort({frame.at(from.origin()) + starts[0] * static_cast<std::int64_t>(size_of(from.dtype)),
            from.layout.strides[axis], given, frame.at<std::int64_t>(into.origin()) + starts[1],
            into.layout.strides[axis], kept, is_descending,
            lines.size() == 1 ? frame.at(shared) : frame.local()});
    });
  };
  add_split_step(builder, {.kernel = "sort", .local_bytes = lines.size() == 1 ? 0 : room}, lines.size(),
                 static_cast<double>(length + 50 * wanted), run);
  return true;
}

}  // namespace plait::cpu
