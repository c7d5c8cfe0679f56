// Attention, with the arithmetic of its decomposition: whole rows of scores are at hand at once.
//
// With many queries, a task packs the keys and values of one head, and then takes a block of queries at a
// time through both products and the softmax, while the block's scores stay in the cache. A lone query reads
// each key and value once, so packing them would only double the traffic.
#include "backends/cpu/fused.hpp"
#include "backends/cpu/weighing.hpp"
#include "kernels/fetch.hpp"

namespace plait::cpu {
namespace {

using ops::Attention;

/// Enough queries to repay bringing each panel of keys and values into the first-level cache.
constexpr std::int64_t kQueryRows = 4 * kTileRows;
/// Products go this deep at a time. The slabs start at its multiples, whichever keys are skipped.
constexpr std::int64_t kAttentionSlab = 512;
/// Queries that share their keys and values take them this many at a time, from the first-level cache.
constexpr std::int64_t kSharedKeys = 64;

/// Up to this many floats of a head's keys and values can wait in the cache while the head before is at work.
constexpr std::int64_t kMostFetched = 64 << 10;

/// The odd cache line keeps rows out of each other's cache sets.
std::int64_t pitch_for(std::int64_t columns) { return round_up(columns, 2 * kLineFloats) + kLineFloats; }

/// What both methods work on. An item is one head of the queries.
struct Heads {
  Heads(const ir::Instr& instr, const Attention::Form& form, const Placed& into, PlanBuilder& builder)
      : queries(with_contiguous_rows(builder, builder.place(instr.operand(Attention::kQueries)))),
        keys(builder.place(instr.operand(Attention::kKeys))),
        values(builder.place(instr.operand(Attention::kValues))),
        result(into),
        rows(result.open_rows()),
        length(keys.columns),
        query_scale(static_cast<float>(form.query_scale)),
        key_scale(static_cast<float>(form.key_scale)),
        weighing(instr, form, builder) {
    if (form.has_length) {
      length.least = 0;
      length.terms.push_back({builder.place(*instr.operands().back()).origin()});
    }
    for (int axis = into.layout.rank() - 3; axis >= 0; --axis) {
      const bool is_shared = keys.tensor.layout.strides[axis] == 0 && values.tensor.layout.strides[axis] == 0;
      if (!is_shared && into.layout.shape[axis] > 1) break;
      group *= into.layout.shape[axis];
    }
  }

  Matrices queries;
  Matrices keys;
  Matrices values;
  Matrices result;
  Length rows;
  Length length;
  float query_scale;
  float key_scale;
  Weighing weighing;
  std::int64_t group = 1;  ///< Items that follow each other, and share their keys and values.
  GemmKernels<float> kernels = pick<float>(gemm_kernels());
};

class ManyQueries : Heads {
 public:
  ManyQueries(Heads heads, int threads) : Heads(std::move(heads)), threads_(threads) {}

  runtime::Step step() const {
    const std::int64_t width = kernels.panel_width;
    const std::int64_t floats = keys.rows * round_up(keys.columns, width) +
                                keys.columns * round_up(values.columns, width) +
                                kQueryRows * (pitch_for(keys.columns) + pitch_for(queries.columns)) +
                                std::max(keys.columns, values.columns) + width;
    runtime::Step step{"attention", split(rows.most(), length.most()).tasks,
                       [*this](const Frame& frame, std::int64_t task) { run(frame, task); },
                       floats * sizeof(float)};
    if (rows.is_open() || length.is_open())
      step.count_tasks = [*this](const Frame& frame) {
        return split(rows.in(frame), length.in(frame)).tasks;
      };
    return step;
  }

 private:
  struct Split {
    std::int64_t parts;  // of each head
    std::int64_t tasks;
  };

  /// A thread's scratch.
  struct Packed {
    Rows<float> keys;  // a "row" is a panel
    Rows<float> values;
    Rows<float> scores;
    Rows<float> queries;
    std::optional<bool> is_moderate;
  };

  /// A head is split only when there are too few tasks, since each part packs it again.
  Split split(std::int64_t row_count, std::int64_t key_count) const {
    if (row_count == 0) return {0, 0};
    const std::int64_t count = result.count();
    const double cycles = static_cast<double>(count * row_count) * static_cast<double>(key_count) *
                          static_cast<double>(keys.rows + values.columns + 20) /
                          static_cast<double>(2 * kernels.lanes);
    const std::int64_t wanted = task_count(threads_, cycles, count * ceil_div(row_count, kQueryRows));
    const std::int64_t parts = ceil_div(wanted, count);
    return {parts, wanted > threads_ ? count * parts : wanted};
  }

  void run(const Frame& frame, std::int64_t task) const {
    const std::int64_t row_count = rows.in(frame);
    const std::int64_t key_count = length.in(frame);
    const auto [parts, tasks] = split(row_count, key_count);
    const Range share = part_of(result.count() * parts, tasks, task);
    Packed packed;
    for (std::int64_t piece = share.begin; piece < share.end; ++piece) {
      const std::int64_t item = piece / parts;
      if (piece == share.begin || piece % (parts * group) == 0) packed = pack(frame, item, key_count);
      const Range part = part_of(row_count, parts, piece % parts, kTileRows);
      const std::int64_t blocks = ceil_div(part.size(), kQueryRows);
      const bool fetches = piece + 1 < share.end && (piece + 1) % (parts * group) == 0 &&
                           key_count * (keys.rows + values.columns) <= kMostFetched;
      for (std::int64_t index = 0; index < blocks; ++index) {
        const Range block = part_of(part.size(), blocks, index, kTileRows);
        if (fetches) fetch_keys(frame, item + 1, part_of(key_count, blocks, index));
        attend(frame, item, {part.begin + block.begin, part.begin + block.end}, key_count, packed);
      }
    }
  }

  /// Heads lie side by side, so the rows of one are short and far apart, and each would wait for memory.
  void fetch_keys(const Frame& frame, std::int64_t item, Range part) const {
    if (keys.row_stride == 1)
      fetch_rows(
          Rows<const float>{keys.in<const float>(frame, item).data, keys.column_stride}.from(part.begin),
          part.size(), keys.rows);
    if (values.column_stride == 1)
      fetch_rows(values.in<const float>(frame, item).from(part.begin), part.size(), values.columns);
  }

  Packed pack(const Frame& frame, std::int64_t item, std::int64_t key_count) const {
    const std::int64_t width = kernels.panel_width;
    Packed packed;
    packed.keys = {frame.local<float>(), keys.rows * width};
    packed.values = {packed.keys.at(ceil_div(key_count, width)), key_count * width};
    packed.scores = {packed.values.at(ceil_div(values.columns, width)), pitch_for(key_count)};
    packed.queries = {packed.scores.at(kQueryRows), pitch_for(queries.columns)};
    const auto strided = [&](const Matrices& from) -> Strided<const std::byte> {
      return {reinterpret_cast<const std::byte*>(from.in<const float>(frame, item).data), from.row_stride,
              from.column_stride};
    };
    pack_rows(kernels, copy_, strided(keys), packed.keys, keys.rows, key_count);
    pack_rows(kernels, copy_, strided(values), packed.values, key_count, values.columns);
    if (key_scale != 1)
      kernels.finish({packed.keys.data, 0}, key_scale, {}, {packed.keys.data, 0}, 1,
                     packed.values.data - packed.keys.data);
    return packed;
  }

  /// A masked key may be skipped only if it could not have made a NaN.
  bool can_skip(Packed& packed, std::int64_t row_count) const {
    float* scratch = packed.queries.at(kQueryRows);
    const auto is_moderate = [&](Rows<const float> matrix, std::int64_t height, std::int64_t width) {
      return kernels.measure(matrix, scratch, height, width).largest <= Weighing::kModerate;
    };
    const std::int64_t width = kernels.panel_width;
    if (!packed.is_moderate)
      packed.is_moderate =
          is_moderate({packed.keys.data, width}, (packed.scores.data - packed.keys.data) / width, width);
    return *packed.is_moderate &&
           is_moderate({packed.queries.data, packed.queries.pitch}, row_count, queries.columns);
  }

  void attend(const Frame& frame, std::int64_t item, Range block, std::int64_t key_count,
              Packed& packed) const {
    kernels.finish(queries.in<const float>(frame, item).from(block.begin), query_scale, {}, packed.queries,
                   block.size(), queries.columns);
    Range seen = weighing.unmasked(frame, item, block, key_count);
    if (seen.size() < key_count && !can_skip(packed, block.size())) seen = {0, key_count};
    const Rows<float> scores = packed.scores.from(0, seen.begin);
    multiply(packed.queries, packed.keys.from(seen.begin / kernels.panel_width), scores, block.size(),
             seen.size(), {0, keys.rows});
    const Rows<float> into = result.in<float>(frame, item).from(block.begin);
    fetch_rows(into, block.size(), values.columns);
    weighing.apply(frame, item, block, seen, scores);
    // The next block is either below this one, or the next head's first.
    const std::int64_t below = std::min(kQueryRows, rows.in(frame)-block.end);
    if (below > 0) {
      fetch_rows(queries.in<const float>(frame, item).from(block.end), below, queries.columns);
    } else if (item + 1 < result.count()) {
      fetch_rows(queries.in<const float>(frame, item + 1), std::min(kQueryRows, block.end), queries.columns);
    }
    multiply(packed.scores, packed.values, into, block.size(), values.columns, seen);
  }

  void multiply(Rows<float> left, Rows<float> panels, Rows<float> into, std::int64_t height,
                std::int64_t width, Range depth) const {
    for (std::int64_t first = depth.begin, end = -1; end < depth.end; first = end) {
      end = std::min(round_up(first + 1, kAttentionSlab), depth.end);
      kernels.multiply({height,
                        width,
                        end - first,
                        {left.at(0, first), left.pitch},
                        {panels.at(0, first * kernels.panel_width), panels.pitch},
                        into,
                        Finish<float>().part(first == depth.begin, end == depth.end, into)});
    }
  }

  int threads_;
  CopyKernel copy_ = copy_kernel(sizeof(float));
};

/// Two steps, since a head's keys may have to be shared among threads, and its softmax needs them all.
class OneQuery : Heads {
 public:
  OneQuery(Heads heads, PlanBuilder& builder)
      : Heads(std::move(heads)),
        pitch_(pitch_for(keys.columns)),
        scores_(builder.scratch(result.count() * pitch_ * sizeof(float))) {
    if (keys.row_stride != 1 && keys.column_stride != 1) keys = with_contiguous_rows(builder, keys.tensor);
    values = with_contiguous_rows(builder, values.tensor);
  }

  void add_steps(PlanBuilder& builder) const {
    const std::int64_t groups = result.count() / group;
    const auto blocks = [groups, length = length](const Frame& frame) {
      return groups * ceil_div(length.in(frame), kSharedKeys);
    };
    const runtime::Step scoring{
        .kernel = "attention scores", .local_bytes = group * queries.columns * sizeof(float), .share = 0.5};
    add_open_step(builder, scoring, groups * ceil_div(length.most(), kSharedKeys),
                  static_cast<double>(kSharedKeys * keys.rows * group) / 4, blocks,
                  [*this](const Frame& frame, Range range) { score(frame, range); });

    const auto tasks_for = [count = result.count(), width = values.columns,
                            threads = builder.threads()](std::int64_t key_count) {
      return std::min<std::int64_t>(
          threads, task_count(threads, static_cast<double>(count * key_count * width) / 4, count));
    };
    const auto run = [=, *this](const Frame& frame, std::int64_t task) {
      mix(frame, part_of(result.count(), tasks_for(length.in(frame)), task));
    };
    runtime::Step mixing{"attention", tasks_for(length.most()), run, values.columns * sizeof(float), 0.5};
    mixing.count_tasks = [=, length = length](const Frame& frame) { return tasks_for(length.in(frame)); };
    add_product_step(builder, std::move(mixing));
  }

 private:
  Rows<float> scores(const Frame& frame) const { return {frame.at<float>(scores_), pitch_}; }

  /// `range` counts blocks of keys, through each group in turn.
  void score(const Frame& frame, Range range) const {
    const std::int64_t key_count = length.in(frame);
    const std::int64_t blocks = ceil_div(key_count, kSharedKeys);
    const Rows<float> scaled{frame.local<float>(), queries.columns};
    for (std::int64_t index = range.begin; index < range.end; ++index) {
      const std::int64_t first_item = index / blocks * group;
      const std::int64_t first = index % blocks * kSharedKeys;
      const std::int64_t count = std::min(kSharedKeys, key_count - first);
      const float* block = keys.in<const float>(frame, first_item).at(0, first * keys.column_stride);
      for (std::int64_t i = 0; i < group; ++i) {
        if (index == range.begin || first == 0) {
          kernels.finish(queries.in<const float>(frame, first_item + i), query_scale * key_scale, {},
                         scaled.from(i), 1, queries.columns);
        }
        float* into = scores(frame).at(first_item + i, first);
        if (keys.row_stride == 1) {
          kernels.dot_rows({block, keys.column_stride}, scaled.at(i), into, count, keys.rows);
        } else {
          kernels.mix_rows({block, keys.row_stride}, scaled.at(i), into, keys.rows, count);
        }
      }
    }
  }

  void mix(const Frame& frame, Range items) const {
    const std::int64_t key_count = length.in(frame);
    auto* const sums = frame.local<float>();
    for (Range part{items.begin, items.begin}; part.end < items.end;) {
      part = {part.end, std::min(round_up(part.end + 1, group), items.end)};
      for (std::int64_t item = part.begin; item < part.end; ++item)
        weighing.apply(frame, item, {0, 1}, {0, key_count}, scores(frame).from(item));
      const Rows<const float> shared = values.in<const float>(frame, part.begin);
      for (std::int64_t first = 0; first == 0 || first < key_count; first += kSharedKeys) {
        for (std::int64_t item = part.begin; item < part.end; ++item) {
          const Rows<float> into = result.in<float>(frame, item);
          kernels.mix_rows(shared.from(first), scores(frame).at(item, first), sums,
                           std::min(kSharedKeys, key_count - first), values.columns);
          kernels.finish({sums, 0}, 1, Finish<float>().part(first == 0, true, into), into, 1, values.columns);
        }
      }
    }
  }

  std::int64_t pitch_;
  Address scores_;
};

}  // namespace

bool has_kernel(const Attention& op) {
  return std::ranges::all_of(op.form().adjustments, [](const Attention::Adjustment& adjustment) {
    return map_kernel(adjustment.function, DType::float32) != nullptr;
  });
}

void lower_attention(const ir::Instr& instr, const Attention& op, PlanBuilder& builder) {
  const Placed result = builder.place(instr.result());
  stage_result(builder, result, has_contiguous_rows(result.layout), Layout::row_major(result.layout.shape),
               [&](const Placed& into) {
                 Heads heads(instr, op.form(), into, builder);
                 if (heads.result.rows == 1) return OneQuery(std::move(heads), builder).add_steps(builder);
                 add_product_step(builder, ManyQueries(std::move(heads), builder.threads()).step());
               });
}

}  // namespace plait::cpu
