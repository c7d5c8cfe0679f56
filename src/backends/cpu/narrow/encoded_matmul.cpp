// Products whose weights stay narrow in the plan. A lone row widens them in registers. With more rows, a task
// widens a part of one panel at a time into its cache, for the float32 kernel.
#include "backends/cpu/narrow/encoded_matmul.hpp"

#include <numeric>

#include "backends/cpu/narrow/quads.hpp"
#include "backends/cpu/narrow/rounded_matmul.hpp"
#include "base/fail.hpp"

namespace plait::cpu {
namespace {

using ops::Encoding;

/// With fewer rows, rounding the weights would cost more than the 16-bit products save.
constexpr std::int64_t kLeastRoundedRows = 32;

/// The depth of the panels' blocks. A longer block of the encoding repeats its scale.
std::int64_t block_of(const Encoding& encoding, std::int64_t depth) {
  return encoding.block >= depth ? EncodedPanel::kDeepestBlock
                                 : std::gcd(encoding.block, EncodedPanel::kDeepestBlock);
}

/// Rearranges the stored tensors as EncodedPanels.
class Packer {
 public:
  Packer(const ir::Instr& instr, const Encoding& encoding)
      : encoding_(encoding), depth_(instr.operand(0).shape().back()), columns_(instr.operand(1).shape()[1]) {
    for (const ir::Object* x : instr.operands().subspan(1, encoding.tensors()))
      tensors_.push_back({{}, x->dtype(), x->layout()});
    if (encoding.kind != Encoding::Kind::integers) return;
    bits_ = encoding.bits <= 4 ? 4 : 8;
    shift_ = tensors_[0].dtype == DType::int8 ? 1 << (bits_ - 1) : 0;
    form_.block = block_of(encoding, depth_);
    const ir::Object& zeros = instr.operand(3);
    form_.has_zeros = zeros.bag().kind() != ir::Bag::Kind::constant || ops::distinct_size(zeros.layout()) > 1;
    if (!form_.has_zeros)
      form_.zero = load_as<float>(zeros.dtype(), zeros.bag().value().data(), zeros.layout().offset) +
                   static_cast<float>(shift_);
  }

  Format format() const {
    if (encoding_.kind == Encoding::Kind::integers) return bits_ == 4 ? Format::nibbles : Format::bytes;
    return encoding_.kind == Encoding::Kind::float16 ? Format::float16 : Format::bfloat16;
  }
  const EncodedPanel& form() const { return form_; }
  std::int64_t panel_bytes() const {
    return bits_ == 16 ? 2 * depth_ * width_ : ceil_div(depth_, form_.block) * block_words() * 4;
  }

  runtime::Derivation derivation(const ir::Instr& instr) const {
    const std::int64_t panels = ceil_div(columns_, width_);
    runtime::Derivation packing{
        fmt::format("encoded panels of {} by {}: {} {} {} {}", width_, depth_,
                    static_cast<int>(encoding_.kind), encoding_.block, encoding_.bits, encoding_.is_packed),
        {},
        static_cast<std::size_t>(panels * panel_bytes()),
        panels,
        [*this](std::byte* result, auto bags, std::int64_t panel) {
          pack(bags, panel * width_, result + panel * panel_bytes());
        }};
    for (const ir::Object* x : instr.operands().subspan(1, tensors_.size())) {
      packing.recipe +=
          fmt::format(" {} {} {} {}", x->dtype(), x->shape(), x->layout().strides, x->layout().offset);
      packing.sources.push_back(&x->bag());
    }
    return packing;
  }

 private:
  using Bags = std::span<const std::byte* const>;

  std::int64_t header_rows() const { return form_.has_zeros ? 2 : 1; }
  std::int64_t block_words() const { return (header_rows() + form_.block * bits_ / 32) * width_; }

  Strided<const std::byte> stored(Bags bags, std::size_t tensor, std::int64_t row,
                                  std::int64_t column) const {
    const Layout& layout = tensors_[tensor].layout;
    return {bags[tensor] + layout.at(ops::Index{row, column}) * size_of(tensors_[tensor].dtype),
            layout.strides[0], layout.strides[1]};
  }

  void pack(Bags bags, std::int64_t first, std::byte* panel) const {
    const std::int64_t columns = std::min(width_, columns_ - first);
    std::fill_n(panel, panel_bytes(), std::byte{0});
    if (bits_ == 16) return copy_halves_(stored(bags, 0, 0, first), {panel, width_, 1}, depth_, columns);
    for (std::int64_t k = 0; k < depth_; k += form_.block, panel += block_words() * 4) {
      auto* const header = reinterpret_cast<float*>(panel);
      const Strided<const std::byte> scales = stored(bags, 1, k / encoding_.block, first);
      const Strided<const std::byte> zeros = stored(bags, 2, k / encoding_.block, first);
      for (std::int64_t i = 0; i < columns; ++i)
        header[i] = load<float>(scales.data, i * scales.column_stride);
      for (std::int64_t i = 0; i < columns && form_.has_zeros; ++i)
        header[width_ + i] = load_as<float>(tensors_[2].dtype, zeros.data, i * zeros.column_stride) +
                             static_cast<float>(shift_);
      pack_codes(stored(bags, 0, k / encoding_.per_element(), first), std::min(form_.block, depth_ - k),
                 columns, reinterpret_cast<std::uint32_t*>(header + header_rows() * width_));
    }
  }

  void pack_codes(Strided<const std::byte> codes, std::int64_t depth, std::int64_t columns,
                  std::uint32_t* words) const {
    const std::int64_t per_word = 32 / bits_;
    const std::int64_t per_byte = encoding_.per_element();
    std::int64_t k = 0;
    if (4 * per_byte == per_word && codes.row_stride == 1 && shift_ == 0) {  // the words are there already
      for (; k + per_word <= depth; k += per_word) {
        for (std::int64_t i = 0; i < columns; ++i)
          words[k / per_word * width_ + i] =
              load<std::uint32_t>(codes.data + i * codes.column_stride, k / per_word);
      }
    }
    for (; bits_ == 8 && per_byte == 1 && k + 4 <= depth; k += 4) {
      const auto row = [&](std::int64_t i) { return codes.data + (k + i) * codes.row_stride; };
      join_quads({row(0), row(1), row(2), row(3)}, codes.column_stride, static_cast<std::uint8_t>(shift_),
                 columns, reinterpret_cast<std::byte*>(words + k / 4 * width_));
    }
    const std::uint32_t mask = (1U << (encoding_.is_packed ? encoding_.bits : bits_)) - 1;
    for (; k < depth; ++k) {
      const std::byte* row = codes.data + k / per_byte * codes.row_stride;
      const auto from_bit = k % per_byte * encoding_.bits;
      const auto to_bit = k % per_word * bits_;
      std::uint32_t* const into = words + k / per_word * width_;
      for (std::int64_t i = 0; i < columns; ++i)
        into[i] |= (((load<std::uint8_t>(row, i * codes.column_stride) >> from_bit) + shift_) & mask)
                   << to_bit;
    }
  }

  Encoding encoding_;
  std::int64_t depth_;
  std::int64_t columns_;
  std::int64_t width_ = pick<float>(gemm_kernels()).panel_width;
  std::vector<Placed> tensors_;  // which have no addresses
  int bits_ = 16;
  int shift_ = 0;  // which makes signed codes unsigned
  EncodedPanel form_{};
  CopyKernel copy_halves_ = copy_kernel(2);
};

class EncodedProduct {
 public:
  EncodedProduct(const Factors& factors, const EncodedWeights& weights, bool may_round, PlanBuilder& builder)
      : a_(with_contiguous_rows(builder, factors.a)),
        to_(factors.to),
        rows_(to_.c.open_rows()),
        gemm_(builder.threads(), a_.count(), rows_, to_.c.columns, a_.columns, Packing::by_task),
        weights_(weights),
        decoder_(decode_kernels(weights.format)) {
    if (!may_round) decoder_.multiply_rounded_row = nullptr;
    if ((may_round || builder.math() == Math::reduced) && can_round() && a_.rows >= kLeastRoundedRows)
      rounded_.emplace(a_, to_, kLeastRoundedRows, builder);
  }

  void add_step(PlanBuilder& builder) const {
    const std::size_t for_row = gemm_.panel_bytes() + DecodeKernels::rounded_bytes(a_.columns);
    add_matmul_step(
        builder, "encoded matmul", gemm_, to_,
        [*this](const Frame& frame, std::int64_t task) { run(frame, task); },
        std::max(for_row, 2 * kRoundedRun * width() * sizeof(float)));
  }

 private:
  std::int64_t width() const { return gemm_.at_capacity().kernels().panel_width; }

  EncodedPanel panel_at(const Frame& frame, std::int64_t column) const {
    EncodedPanel panel = weights_.form;
    panel.data = weights_.panels.in<const std::byte>(frame).at(column / width());
    return panel;
  }

  /// Leaves the sums at the start of the thread's scratch.
  void multiply_row(const Frame& frame, const float* x, Range columns) const {
    auto* const sums = frame.local<float>();
    auto* const bytes = reinterpret_cast<std::byte*>(sums + round_up(columns.size(), width()));
    if (decoder_.multiply_rounded_row != nullptr)
      decoder_.round_row(x, a_.columns, weights_.form.block, bytes);
    for (std::int64_t i = 0; i < columns.size(); i += width()) {
      const EncodedPanel panel = panel_at(frame, columns.begin + i);
      if (decoder_.multiply_rounded_row != nullptr) {
        decoder_.multiply_rounded_row(panel, bytes, a_.columns, sums + i);
      } else {
        decoder_.multiply_row(panel, x, a_.columns, sums + i);
      }
    }
  }

  void run(const Frame& frame, std::int64_t index) const {
    const Gemm<float> gemm = gemm_.in(frame);
    const Block task = gemm.task(index);
    const std::int64_t rows = rows_.in(frame);
    const Rows<const float> left = a_.in<const float>(frame, task.item).from(task.rows.begin);
    const Rows<float> into = to_.c.in<float>(frame, task.item).from(task.rows.begin, task.columns.begin);
    const Finish<float> finish =
        to_.finish_in<float>(frame, task.item).from(task.rows.begin, task.columns.begin);
    auto* const scratch = frame.local<float>();
    if (rows == 1 && (weights_.has_whole_zeros || decoder_.multiply_rounded_row != nullptr)) {
      multiply_row(frame, left.data, task.columns);
      return gemm.kernels().finish({scratch, 0}, 1, finish, into, 1, task.columns.size());
    }
    for (std::int64_t run = 0, runs = ceil_div(a_.columns, kRoundedRun); run < runs; ++run) {
      const std::int64_t first = run * kRoundedRun;
      const std::int64_t depth = std::min(kRoundedRun, a_.columns - first);
      for (std::int64_t i = 0; i < task.columns.size(); i += width()) {
        const std::int64_t column = task.columns.begin + i;
        const std::int64_t columns = std::min(width(), task.columns.size() - i);
        const EncodedPanel panel = panel_at(frame, column);
        decoder_.decode(panel, first, depth, scratch);
        if (rounded_ && rows >= kLeastRoundedRows) {
          auto* const words = reinterpret_cast<std::byte*>(scratch + kRoundedRun * width());
          rounded_->kernels().round_panel(scratch, depth, words);
          rounded_->multiply(frame, {task.item, task.rows, {column, column + columns}}, run, {words, 0});
          continue;
        }
        const std::int64_t pitch = weights_.panels.pitch;
        const std::byte* next = panel.data + pitch + pitch / a_.columns * first;
        gemm.kernels().multiply({task.rows.size(),
                                 columns,
                                 depth,
                                 left.from(0, first),
                                 {scratch, 0},
                                 into.from(0, i),
                                 finish.part(run == 0, run + 1 == runs, into).from(0, i),
                                 reinterpret_cast<const float*>(next)});
      }
    }
  }

  Matrices a_;
  Destination to_;
  Length rows_;
  OpenGemm<float> gemm_;
  EncodedWeights weights_;
  DecodeKernels decoder_;
  std::optional<RoundedProduct> rounded_;
};

}  // namespace

bool has_kernel(const ir::Instr& instr, const ops::EncodedMatMul& op) {
  const Encoding& encoding = op.encoding();
  return encoding.kind != Encoding::Kind::integers ||
         (ops::is_byte(instr.operand(1).dtype()) && block_of(encoding, instr.operand(0).shape().back()) >= 8);
}

void lower_encoded_product(const Factors& factors, const EncodedWeights& weights, bool may_round,
                           PlanBuilder& builder) {
  EncodedProduct(factors, weights, may_round, builder).add_step(builder);
}

void lower_encoded_matmul(const ir::Instr& instr, const ops::EncodedMatMul& op, PlanBuilder& builder) {
  with_factors(instr, op.epilogue(), builder, [&](const Factors& factors) {
    const Packer packer(instr, op.encoding());
    const EncodedWeights weights{packer.format(),
                                 {builder.derive(packer.derivation(instr)), packer.panel_bytes()},
                                 packer.form(),
                                 op.encoding().tensors() == 1 || is_integer(instr.operand(3).dtype())};
    lower_encoded_product(factors, weights, op.may_round(), builder);
  });
}

}  // namespace plait::cpu
