// A task packs the keys and values of one head, and then takes a block of queries at a time through both
// products and the softmax between them. The block's scores stay in the cache, and whole rows of them are
// there at once, so the arithmetic is that of the decomposition.
#include "backends/cpu/fused.hpp"
#include "backends/cpu/matmul.hpp"
#include "base/fail.hpp"
#include "base/float_mode.hpp"
#include "kernels/normalize.hpp"
#include "passes/rewrite.hpp"

namespace plait::cpu {
namespace {

using ops::Attention;
using ops::Function;

/// Enough queries to repay bringing each panel of keys and values into the first-level cache.
constexpr std::int64_t kQueryRows = 4 * kTileRows;

constexpr std::int64_t kLineFloats = kAlignment / sizeof(float);

/// An operand of an adjustment, with contiguous rows. A row that repeats is stored once.
Matrices place_rows(PlanBuilder& builder, const ir::Object& operand) {
  const Layout& layout = operand.layout();
  const Layout once = distinct(layout, 1);
  const Layout dense = Layout::row_major(once.shape);
  const DType dtype = operand.dtype();
  if (has_contiguous_rows(layout)) return Matrices(builder.place(operand));

  // As a Derivation, a constant such as a scalar or a transposed bias by position is copied once for all runs
  // and layers.
  const auto spread = [=](std::byte* result, auto bags, std::int64_t /*task*/) {
    ops::copy({dtype, const_cast<std::byte*>(bags[0]), &once}, {dtype, result, &dense});
  };
  const std::string recipe = fmt::format("rows of {} {} {}", once.shape, once.strides, once.offset);
  const Address rows =
      passes::is_constant(operand)
          ? builder.derive({recipe, {&operand.bag()}, dense.size() * size_of(dtype), 1, spread})
          : stage_operand(builder, builder.place(operand).with(once), false, dense).base;
  return Matrices(Placed{rows, dtype, dense.broadcast_to(layout.shape)});
}

/// What turns a block of scores into weights.
class Weighing {
 public:
  Weighing(const ir::Instr& instr, const Attention::Form& form, PlanBuilder& builder)
      : softmax_(builder.math() == Math::fast ? normalize_kernels().quick_softmax
                                              : normalize_kernels().softmax),
        clears_nan_(form.clears_nan) {
    // A last scale and sum are done on the softmax's own first pass.
    std::vector<Attention::Adjustment> adjustments = form.adjustments;
    std::size_t end = instr.operands().size();
    if (!adjustments.empty() && adjustments.back().function == Function::add) {
      bias_ = place_rows(builder, instr.operand(--end));
      adjustments.pop_back();
    }
    if (!adjustments.empty() && take_scale(adjustments.back(), instr.operand(end - 1)))
      adjustments.pop_back();

    std::size_t slot = Attention::kFirstOther;
    for (const Attention::Adjustment& adjustment : adjustments) {
      Pass& pass =
          passes_.emplace_back(Pass{map_kernel(adjustment.function, DType::float32), adjustment.slot});
      for (int i = 0; i < adjustment.other_operands(); ++i)
        pass.others.push_back(place_rows(builder, instr.operand(slot++)));
    }
  }

  void apply(const Frame& frame, std::int64_t item, Range rows, Rows<float> scores, std::int64_t keys) const {
    auto* bytes = reinterpret_cast<std::byte*>(scores.data);
    for (const Pass& pass : passes_) {
      const FloatMode mode(/*flush_denormals=*/false);  // these are the user's own element-wise functions
      std::array<Rows<const std::byte>, 3> arguments;
      arguments[pass.slot] = {bytes, scores.pitch};
      for (int i = 0; i < std::ssize(pass.others); ++i) {
        const Matrices& other = pass.others[i];
        const std::int64_t first = other.offset(item) + rows.begin * other.row_stride;
        arguments[i < pass.slot ? i : i + 1] = {frame.at(other.origin) + first * size_of(other.tensor.dtype),
                                                other.row_stride};
      }
      pass.kernel({bytes, scores.pitch}, arguments.data(), rows.size(), keys);
    }
    const Rows<const float> bias =
        bias_ ? bias_->in<const float>(frame, item).from(rows.begin) : Rows<const float>();
    softmax_({{scores.data, scores.pitch}, scores, rows.size(), keys, scale_, bias, clears_nan_});
  }

 private:
  struct Pass {
    MapKernel kernel;
    int slot;
    std::vector<Matrices> others{};
  };

  bool take_scale(const Attention::Adjustment& adjustment, const ir::Object& operand) {
    const bool divides = adjustment.function == Function::div && adjustment.slot == 0;
    if (!divides && adjustment.function != Function::mul) return false;
    const double number = passes::uniform_value(operand);
    const double factor = divides ? 1 / number : number;
    // A product that could overflow must be rounded before the bias is added.
    if (!passes::is_invertible(number) || std::abs(factor) > 1) return false;
    scale_ = static_cast<float>(factor);
    return true;
  }

  void (*softmax_)(const SoftmaxRows&);
  bool clears_nan_;
  std::vector<Pass> passes_;
  float scale_ = 1;
  std::optional<Matrices> bias_;
};

class Heads {
 public:
  Heads(const ir::Instr& instr, const Attention::Form& form, const Placed& result, PlanBuilder& builder)
      : queries_(with_contiguous_rows(builder, builder.place(instr.operand(Attention::kQueries)))),
        keys_(builder.place(instr.operand(Attention::kKeys))),
        values_(builder.place(instr.operand(Attention::kValues))),
        result_(result),
        query_scale_(static_cast<float>(form.query_scale)),
        key_scale_(static_cast<float>(form.key_scale)),
        weighing_(instr, form, builder),
        scoring_(builder, 1, kQueryRows, keys_.columns, keys_.rows),
        mixing_(builder, 1, kQueryRows, values_.columns, values_.rows),
        copy_(copy_kernel(sizeof(float))) {}

  std::int64_t count() const { return result_.count(); }
  std::int64_t rows() const { return result_.rows; }

  double cycles() const {
    const std::int64_t each = scoring_.packed_size() + mixing_.packed_size() + 20 * keys_.columns;
    return static_cast<double>(count() * rows()) * static_cast<double>(each) /
           static_cast<double>(2 * scoring_.kernels().lanes);
  }

  std::size_t local_bytes() const {
    const std::int64_t blocks = kQueryRows * (pitch_for(keys_.columns) + pitch_for(queries_.columns));
    return (scoring_.packed_size() + mixing_.packed_size() + blocks) * sizeof(float);
  }

  void attend(const Frame& frame, std::int64_t item, Range rows) const {
    auto* keys = frame.local<float>();
    float* values = keys + scoring_.packed_size();
    const Rows<float> scores{values + mixing_.packed_size(), pitch_for(keys_.columns)};
    const Rows<float> queries{scores.at(kQueryRows), pitch_for(queries_.columns)};
    const auto scale = scoring_.kernels().finish;

    pack(frame, keys_, item, scoring_, keys);
    pack(frame, values_, item, mixing_, values);
    if (key_scale_ != 1) scale({keys, 0}, key_scale_, {}, {keys, 0}, 1, scoring_.packed_size());

    const std::int64_t blocks = ceil_div(rows.size(), kQueryRows);
    for (std::int64_t index = 0; index < blocks; ++index) {
      const Range part = part_of(rows.size(), blocks, index, kTileRows);
      const Range block{rows.begin + part.begin, rows.begin + part.end};
      scale(queries_.in<const float>(frame, item).from(block.begin), query_scale_, {}, queries, block.size(),
            queries_.columns);
      multiply(scoring_, queries, keys, scores, block.size(), keys_.columns);
      weighing_.apply(frame, item, block, scores, keys_.columns);
      multiply(mixing_, scores, values, result_.in<float>(frame, item).from(block.begin), block.size(),
               values_.columns);
    }
  }

 private:
  /// The odd cache line keeps rows out of each other's cache sets.
  static std::int64_t pitch_for(std::int64_t columns) {
    return round_up(columns, 2 * kLineFloats) + kLineFloats;
  }

  void pack(const Frame& frame, const Matrices& from, std::int64_t item, const Gemm<float>& gemm,
            float* into) const {
    const auto* first = reinterpret_cast<const std::byte*>(from.in<const float>(frame, item).data);
    pack_rows(gemm.kernels(), copy_, {first, from.row_stride, from.column_stride},
              Rows<float>{into, gemm.panel_size()}, from.rows, from.columns);
  }

  static void multiply(const Gemm<float>& gemm, Rows<float> left, const float* packed, Rows<float> into,
                       std::int64_t rows, std::int64_t columns) {
    const auto rows_of = [&](Range slab) { return Rows<const float>{left.at(0, slab.begin), left.pitch}; };
    gemm.run({0, {0, rows}, {0, columns}}, rows_of, packed, into, {});
  }

  Matrices queries_;
  Matrices keys_;
  Matrices values_;
  Matrices result_;
  float query_scale_;
  float key_scale_;
  Weighing weighing_;
  Gemm<float> scoring_;
  Gemm<float> mixing_;
  CopyKernel copy_;
};

}  // namespace

bool has_kernel(const ir::Instr& instr, const Attention& op) {
  // A lone query reads each key and value once, so packing them would only double the traffic.
  return instr.result().shape().end()[-2] > 1 &&
         std::ranges::all_of(op.form().adjustments, [](const Attention::Adjustment& adjustment) {
           return map_kernel(adjustment.function, DType::float32) != nullptr;
         });
}

void lower_attention(const ir::Instr& instr, const Attention& op, PlanBuilder& builder) {
  const Placed result = builder.place(instr.result());
  stage_result(builder, result, has_contiguous_rows(result.layout), Layout::row_major(result.layout.shape),
               [&](const Placed& into) {
                 const Heads heads(instr, op.form(), into, builder);
                 // A head is split only when there are too few tasks, since each part packs it again.
                 const std::int64_t wanted =
                     task_count(builder, heads.cycles(), heads.count() * ceil_div(heads.rows(), kQueryRows));
                 const std::int64_t parts = ceil_div(wanted, heads.count());
                 const std::int64_t pieces = heads.count() * parts;
                 const std::int64_t tasks = wanted > builder.threads() ? pieces : wanted;
                 const auto run = [=](const Frame& frame, std::int64_t task) {
                   const Range share = part_of(pieces, tasks, task);
                   for (std::int64_t piece = share.begin; piece < share.end; ++piece)
                     heads.attend(frame, piece / parts,
                                  part_of(heads.rows(), parts, piece % parts, kTileRows));
                 };
                 add_product_step(builder, {op.name(), tasks, run, heads.local_bytes()});
               });
}

}  // namespace plait::cpu
