// Sorts. For positions, elements become unsigned keys of the same order. The first few of a line are found in
// one pass, which skips what cannot beat the worst so far. Many are sorted as words that hold a key and a
// position.
#include <bit>
#include <numeric>

#include "backends/cpu/families.hpp"
#include "backends/cpu/odometer.hpp"
#include "kernels/sort.hpp"
#include "ops/indexing.hpp"

namespace plait::cpu {
namespace {

/// Keys are made and tested this many at a time, in loops that the compiler makes into vector instructions.
constexpr std::int64_t kKeyBlock = 16;
/// Up to this many items, keeping them in order is quicker than selecting among them now and then.
constexpr std::int64_t kMostInserted = 32;
/// Up to this many, moving them all is quicker than a branch, which could not be predicted.
constexpr std::int64_t kMostShifted = 4;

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

using Word = std::uint64_t;

struct SortLine {
  const std::byte* from;
  std::int64_t from_stride;
  std::int64_t length;
  std::int64_t* into;
  std::int64_t into_stride;
  std::int64_t wanted;
  bool is_descending;
  Word* room;  ///< Three times `candidates_for`, and the kernel's padding.
  SortKernel sort_words;
};

/// How many positions are gathered before those that are not wanted are dropped.
std::int64_t candidates_for(std::int64_t wanted, std::int64_t length) {
  const bool inserts = wanted <= kMostShifted || wanted <= std::min(kMostInserted, length / 4);
  return inserts ? 0 : std::min(length, 3 * wanted);
}

struct KeyRange {
  Word low = ~Word{0};
  Word high = 0;
};

using KeyReader = KeyRange (*)(const SortLine& line, std::span<const Word> positions, Word* keys);

template <class T>
KeyRange read_keys(const SortLine& line, std::span<const Word> positions, Word* keys) {
  const SortKey<T> flip = line.is_descending ? ~SortKey<T>{0} : 0;
  const std::byte* const from = line.from;
  const std::int64_t stride = line.from_stride;
  KeyRange range;
  for (const Word position : positions) {
    const Word key = *keys++ = key_of(load<T>(from, static_cast<std::int64_t>(position) * stride)) ^ flip;
    range = {std::min(range.low, key), std::max(range.high, key)};
  }
  return range;
}

/// Sorts `positions` by their keys, which stay in order where those are equal. Each word takes as much of a
/// key as fits above its position. The runs that this leaves tied are sorted again, by the rest.
// NOLINTNEXTLINE(misc-no-recursion): each call takes at least 31 bits
void sort_positions(const SortLine& line, KeyReader read, std::span<Word> positions, Word* spare) {
  const std::span words(spare, positions.size());
  const auto [low, high] = read(line, positions, spare);
  if (low == high) return;
  const int shift = 64 - std::countl_zero(static_cast<Word>(line.length - 1));
  const int dropped = std::max(0, shift + 1 - std::countl_zero(high - low));  // the sign bit stays clear
  for (std::size_t i = 0; i < words.size(); ++i)
    words[i] = (words[i] - low) >> dropped << shift | positions[i];
  line.sort_words(reinterpret_cast<const std::byte*>(spare), reinterpret_cast<std::byte*>(positions.data()),
                  std::ssize(words), false, reinterpret_cast<std::byte*>(spare + words.size()));

  const Word mask = (Word{1} << shift) - 1;
  if (dropped == 0) {
    for (Word& position : positions) position &= mask;
    return;
  }
  for (std::size_t first = 0, end = 0; first < positions.size(); first = end) {
    const Word prefix = positions[first] | mask;
    while (end < positions.size() && (positions[end] | mask) == prefix) positions[end++] &= mask;
    if (end - first > 1) sort_positions(line, read, positions.subspan(first, end - first), spare);
  }
}

/// Takes the keys of a line in order, and keeps the positions of the wanted least.
template <class Key>
class Selection {
 public:
  Selection(const SortLine& line, KeyReader read)
      : line_(&line), read_(read), wanted_(line.wanted), capacity_(candidates_for(wanted_, line.length)) {}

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
      if (capacity_ == 0) {
        insert({keys[i], static_cast<std::uint32_t>(first + i)});
        continue;
      }
      if (size_ == capacity_) prune();
      line_->room[size_++] = first + i;
    }
  }

  /// Takes every position at once, if there is room for all.
  bool takes_all() {
    if (capacity_ < line_->length) return false;
    size_ = line_->length;
    std::iota(line_->room, line_->room + size_, 0);
    return true;
  }

  void finish() {
    if (capacity_ > 0) prune();
    std::int64_t* const into = line_->into;
    const std::int64_t stride = line_->into_stride;
    for (std::int64_t i = 0, count = wanted_; i < count; ++i)
      into[i * stride] = static_cast<std::int64_t>(capacity_ > 0 ? line_->room[i] : items_[i].position);
  }

 private:
  struct Item {
    Key key;
    std::uint32_t position;
  };

  void insert(Item item) {
    if (has_bound_ && wanted_ <= kMostShifted) return shift_in(item);
    if (has_bound_ && item.key >= bound_) return;
    std::int64_t place = has_bound_ ? size_ - 1 : size_++;
    for (; place > 0 && item.key < items_[place - 1].key; --place) items_[place] = items_[place - 1];
    items_[place] = item;
    has_bound_ = size_ == wanted_;
    bound_ = items_[size_ - 1].key;
  }

  /// An item that is not wanted lands just past the others, where there is room.
  void shift_in(Item item) {
    std::int64_t place = 0;
    for (std::int64_t i = 0; i < wanted_; ++i) place += items_[i].key <= item.key ? 1 : 0;
    for (std::int64_t i = wanted_ - 1; i > 0; --i) items_[i] = items_[i - (i > place ? 1 : 0)];
    items_[place] = item;
    bound_ = items_[wanted_ - 1].key;
  }

  void prune() {
    const std::span candidates(line_->room, size_);
    sort_positions(*line_, read_, candidates, line_->room + capacity_);
    Word worst = 0;
    read_(*line_, candidates.subspan(wanted_ - 1, 1), &worst);
    size_ = wanted_;
    bound_ = static_cast<Key>(worst);
    has_bound_ = true;
  }

  const SortLine* line_;
  KeyReader read_;
  std::int64_t wanted_;
  std::int64_t capacity_;  // of the candidates in the line's room; 0 if they are kept in order in `items_`
  std::array<Item, kMostInserted> items_;
  std::int64_t size_ = 0;
  bool has_bound_ = false;
  Key bound_ = 0;  // a later item must be less than this
};

template <class T>
void sort_line(const SortLine& line) {
  using Key = SortKey<T>;
  const Key flip = line.is_descending ? ~Key{0} : 0;
  Selection<Key> selection(line, read_keys<T>);
  if (selection.takes_all()) return selection.finish();
  std::array<Key, kKeyBlock> keys{};
  std::array<T, kKeyBlock> values{};
  for (std::int64_t first = 0; first < line.length; first += kKeyBlock) {
    const std::int64_t count = std::min(kKeyBlock, line.length - first);
    if (count == kKeyBlock && line.from_stride == 1 && !std::is_same_v<T, bool>) {
      std::memcpy(static_cast<void*>(values.data()), line.from + first * sizeof(T), sizeof(values));
    } else if (count == kKeyBlock && line.from_stride == -1) {
      for (std::int64_t i = 0; i < kKeyBlock; ++i) values[i] = load<T>(line.from, -first - i);
    } else {
      for (std::int64_t i = 0; i < count; ++i) values[i] = load<T>(line.from, (first + i) * line.from_stride);
    }
    for (std::int64_t i = 0; i < kKeyBlock; ++i) keys[i] = key_of(values[i]) ^ flip;
    selection.offer(keys, first, count);
  }
  selection.finish();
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
  const std::size_t room = 3 * std::min(length, 3 * wanted) * sizeof(Word) + kSortPadding;
  // One line needs room only once, and not for each thread.
  const Address shared = lines.size() == 1 ? builder.scratch(room) : Address();

  const auto run = [=, is_descending = op->is_descending(), sort_words = sort_kernel(DType::int64),
                    most_given = from.length(axis),
                    most_kept = into.length(axis)](const Frame& frame, Range range) {
    const std::int64_t given = most_given.in(frame);
    const std::int64_t kept = std::min(given, most_kept.in(frame));
    if (kept == 0) return;
    lines.for_each(range, [&](std::int64_t /*line*/, const auto& starts) {
      sort({frame.at(from.origin()) + starts[0] * static_cast<std::int64_t>(size_of(from.dtype)),
            from.layout.strides[axis], given, frame.at<std::int64_t>(into.origin()) + starts[1],
            into.layout.strides[axis], kept, is_descending,
            lines.size() == 1 ? frame.at<Word>(shared) : frame.local<Word>(), sort_words});
    });
  };
  add_split_step(builder, {.kernel = "sort", .local_bytes = lines.size() == 1 ? 0 : room}, lines.size(),
                 static_cast<double>(length + 20 * wanted), run);
  return true;
}

bool lower_sort_values(const ir::Instr& instr, PlanBuilder& builder) {
  const auto* op = ops::op_of<ops::SortValues>(instr);
  if (op == nullptr) return false;
  const int axis = op->axis();
  const Placed operand = builder.place(instr.operand(0));
  const Placed result = builder.place(instr.result());
  const Layout dense = with_innermost(operand.layout, axis);
  const Placed from = stage_operand(builder, operand, is_contiguous(operand.layout, axis), dense);
  stage_result(builder, result, is_contiguous(result.layout, axis), dense, [&](const Placed& into) {
    const std::vector<int> order = order_ending_in(from.layout, {axis});
    const Odometer<2> lines({from.layout.permute(order), into.layout.permute(order)}, dense.rank() - 1);
    const std::int64_t length = dense.shape[axis];
    const auto bytes = static_cast<std::int64_t>(size_of(from.dtype));
    const std::size_t room = length * bytes + kSortPadding;
    const Address shared = lines.size() == 1 ? builder.scratch(room) : Address();
    const auto run = [=, sort = sort_kernel(from.dtype), is_descending = op->is_descending()](
                         const Frame& frame, Range range) {
      lines.for_each(range, [&](std::int64_t /*line*/, const auto& starts) {
        sort(frame.at(from.origin()) + starts[0] * bytes, frame.at(into.origin()) + starts[1] * bytes, length,
             is_descending, lines.size() == 1 ? frame.at(shared) : frame.local());
      });
    };
    add_split_step(builder, {.kernel = op->name(), .local_bytes = lines.size() == 1 ? 0 : room}, lines.size(),
                   static_cast<double>(50 + 5 * length), run);
  });
  return true;
}

}  // namespace plait::cpu
