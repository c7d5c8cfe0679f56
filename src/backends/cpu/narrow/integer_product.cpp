// Matmul and convolution of bytes, on the blocking and the im2col of float32.
//
// The kernels multiply the bytes as they are stored. The zero points are taken out afterwards, by the sums of
// the weights' columns and, where those have zero points too, of the input's rows.
#include <bit>

#include "backends/cpu/conv.hpp"
#include "backends/cpu/matmul.hpp"
#include "backends/cpu/narrow/quads.hpp"
#include "base/fail.hpp"
#include "kernels/integer_gemm.hpp"

namespace plait::cpu {
namespace {

using ops::IntegerProduct;
using Left = IntegerKernel::Left;

Word byte_as_signed(Word byte) { return (byte ^ 0x80) - 0x80; }

/// The weights of a batch of products, each [depth, columns].
struct WeightMatrices {
  Shape starts;
  /// From a column's start to each of its weights. Padding is kPadding.
  std::shared_ptr<const Shape> depth;
  std::int64_t columns;
  std::int64_t column_stride;
  /// Whether the matrices are groups, which have features of their own.
  bool are_groups = false;

  static constexpr std::int64_t kPadding = INT64_MIN;
};

/// Panels of int8 weights, each after its PanelHeader.
class Panels {
 public:
  /// A `per_word` of 1 is for a depthwise convolution, whose weights take a word each and lose their zero
  /// points.
  Panels(const ir::Instr& instr, const WeightMatrices& matrices, std::int64_t per_word, PlanBuilder& builder)
      : width_(pick<float>(gemm_kernels()).panel_width),
        count_(ceil_div(matrices.columns, width_)),
        bytes_(width_ * (PanelHeader::kRows * sizeof(Word) +
                         matrices.depth->size() * (per_word == 1 ? sizeof(Word) : 1))) {
    const ir::Object& weights = instr.operand(1);
    const ir::Object& zeros = instr.operand(IntegerProduct::kRightZero);
    const ir::Object& offsets = instr.operand(IntegerProduct::kOffset);
    const std::uint8_t flip = weights.dtype() == DType::uint8 ? 0x80 : 0;
    const auto as_signed = [flip](const void* bag, std::int64_t at) {
      return byte_as_signed(load<std::uint8_t>(bag, at) ^ flip);
    };
    const auto pack = [=, width = width_, count = count_, bytes = bytes_, zero_layout = zeros.layout(),
                       offset_layout = offsets.layout()](std::byte* result, auto bags, std::int64_t task) {
      auto* const header = reinterpret_cast<Word*>(result + task * bytes);
      std::fill_n(header, bytes / sizeof(Word), 0);
      const std::int64_t first = task % count * width;
      const std::int64_t columns = std::min(width, matrices.columns - first);
      for (std::int64_t i = 0; i < columns; ++i) {
        const ops::Index feature = {(matrices.are_groups ? task / count * matrices.columns : 0) + first + i};
        header[PanelHeader::kZeros * width + i] = as_signed(bags[1], zero_layout.at(feature));
        header[PanelHeader::kOffsets * width + i] = load<Word>(bags[2], offset_layout.at(feature));
      }
      pack_weights(matrices, bags[0] + matrices.starts[task / count] + first * matrices.column_stride, flip,
                   per_word, width, columns, header);
    };
    std::string recipe = fmt::format("integer panels of {} by {} in {} {} {} {}", width_, per_word, bytes_,
                                     matrices.columns, matrices.starts.size(), matrices.are_groups);
    // Weights that are broadcast over a batch are the same for any size of it.
    for (const Layout& x : {distinct(weights.layout()), zeros.layout(), offsets.layout()})
      recipe += fmt::format(" {} {} {}", x.shape, x.strides, x.offset);
    const std::int64_t tasks = std::ssize(matrices.starts) * count_;
    address_ = builder.derive({recipe,
                               {&weights.bag(), &zeros.bag(), &offsets.bag()},
                               static_cast<std::size_t>(tasks * bytes_),
                               tasks,
                               pack});

    have_zeros_ = zeros.bag().kind() != ir::Bag::Kind::constant;
    for (std::int64_t i = 0; i < zeros.shape()[0] && !have_zeros_; ++i)
      have_zeros_ = as_signed(zeros.bag().value().data(), zeros.layout().at(ops::Index{i})) != 0;
  }

  bool have_zeros() const { return have_zeros_; }
  Rows<const std::byte> in(const Frame& frame, std::int64_t matrix, std::int64_t column) const {
    return Rows<const std::byte>{frame.at(address_), bytes_}.from(matrix * count_ + column / width_);
  }

 private:
  static void pack_weights(const WeightMatrices& matrices, const std::byte* from, std::uint8_t flip,
                           std::int64_t per_word, std::int64_t width, std::int64_t columns, Word* header) {
    Word* const sums = header + PanelHeader::kSums * width;
    Word* const rows = header + PanelHeader::kRows * width;
    const std::int64_t stride = matrices.column_stride;
    const Shape& depth = *matrices.depth;
    for (std::int64_t k = 0; k < std::ssize(depth);) {
      const std::span starts = std::span(depth).subspan(k);
      if (per_word == 4 && k % 4 == 0 && starts.size() >= 4 &&
          std::ranges::count(starts.first(4), WeightMatrices::kPadding) == 0) {
        Word* const words = rows + k / 4 * width;
        join_quads({from + starts[0], from + starts[1], from + starts[2], from + starts[3]}, stride, flip,
                   columns, reinterpret_cast<std::byte*>(words));
        sum_quads(words, columns, sums);
        k += 4;
        continue;
      }
      auto* const bytes =
          reinterpret_cast<std::int8_t*>(rows) + k / per_word * per_word * width + k % per_word;
      for (std::int64_t i = 0; i < columns && starts[0] != WeightMatrices::kPadding; ++i) {
        Word weight = byte_as_signed(load<std::uint8_t>(from, starts[0] + i * stride) ^ flip);
        if (per_word == 1) {
          weight -= header[PanelHeader::kZeros * width + i];
          rows[k * width + i] = weight;
        } else {
          bytes[i * per_word] = static_cast<std::int8_t>(weight);
        }
        sums[i] += weight;
      }
      ++k;
    }
  }

  std::int64_t width_;
  std::int64_t count_;
  std::int64_t bytes_;
  Address address_;
  bool have_zeros_;
};

/// The left-hand sides, as rows of words.
class Input {
 public:
  /// Copies `bytes`, a batch of matrices, unless it has that form. A row then has a multiple of `unit` words,
  /// and the matrices lie side by side.
  Input(const ir::Instr& instr, const Placed& bytes, Left form, std::int64_t unit, PlanBuilder& builder)
      : form_(form),
        flip_((bytes.dtype == DType::int8) != (form == Left::int8) ? 0x80 : 0),
        zero_(builder.place(instr.operand(IntegerProduct::kLeftZero)).origin()),
        words_(place(bytes, unit, instr.operand(0).bag().kind() != ir::Bag::Kind::input, builder)) {}

  const Matrices& words() const { return words_; }

  std::int32_t zero(const Frame& frame) const { return zero_in(frame, zero_, flip_, form_); }
  Word padding(const Frame& frame) const { return filled_with(zero(frame), form_); }

 private:
  static std::int32_t zero_in(const Frame& frame, Address zero, std::uint8_t flip, Left form) {
    const auto byte = static_cast<std::uint8_t>(*frame.at<const std::uint8_t>(zero) ^ flip);
    return form == Left::int8 ? byte_as_signed(byte) : byte;
  }
  static Word filled_with(std::int32_t number, Left form) {
    return static_cast<Word>(static_cast<std::uint8_t>(number) *
                             (form == Left::int16 ? 0x10001U : 0x1010101U));
  }

  Matrices place(const Placed& bytes, std::int64_t unit, bool is_aligned, PlanBuilder& builder) const {
    const Matrices from(bytes);
    const std::int64_t per_word = form_ == Left::int16 ? 2 : 4;
    Placed words{bytes.origin(), DType::int32, {bytes.layout.shape, bytes.layout.strides}, bytes.lengths};
    const std::int64_t width = round_up(ceil_div(from.columns, per_word), unit);
    words.layout.shape.back() = width;
    if (!words.lengths.empty()) words.lengths.back() = width;
    const bool is_padded = width * per_word != from.columns;
    bool suits = is_aligned && words.base.offset % 4 == 0 && per_word == 4 && flip_ == 0 &&
                 from.column_stride == 1 && !is_padded;
    for (int axis = 0; axis + 1 < words.layout.rank(); ++axis) {
      suits = suits && (words.layout.shape[axis] == 1 || words.layout.strides[axis] % 4 == 0);
      words.layout.strides[axis] /= 4;
    }
    if (suits) return Matrices(words);

    words.layout = Layout::row_major(words.layout.shape);
    words.base = builder.scratch(words.layout.size() * sizeof(Word));
    const Matrices into(words);
    const auto copy = [=, zero = zero_, flip = flip_, form = form_, kernel = integer_kernels().copy_bytes](
                          const Frame& frame, Range part) {
      for (std::int64_t item = 0; item < from.count(); ++item) {
        const Rows<Word> target = into.in<Word>(frame, item).from(part.begin);
        if (is_padded)
          std::fill_n(target.data, part.size() * width, filled_with(zero_in(frame, zero, flip, form), form));
        kernel({from.in<const std::byte>(frame, item).at(part.begin), from.row_stride, from.column_stride},
               flip, form == Left::int16, {reinterpret_cast<std::byte*>(target.data), width * 4}, part.size(),
               from.columns);
      }
    };
    add_open_step(
        builder, {.kernel = "copy", .share = 0}, from.rows,
        static_cast<double>(from.count() * (width + 32)) / 4,
        [rows = from.open_rows()](const Frame& frame) { return rows.in(frame); }, copy);
    return into;
  }

  Left form_;
  std::uint8_t flip_;
  Address zero_;
  Matrices words_;
};

IntegerFinish::Rounding rounding_of(const ops::Epilogue::Requantization& rounding, double low, double high) {
  return {static_cast<float>(1 / rounding.step), static_cast<float>(rounding.steps_of(low)),
          static_cast<float>(rounding.steps_of(high)), static_cast<std::int32_t>(rounding.zero)};
}

/// Where the sums go.
class Output {
 public:
  Output(const ir::Instr& instr, const ops::Epilogue& epilogue, Destination to, PlanBuilder& builder)
      : to_(std::move(to)) {
    if (!epilogue.scale) return;
    const ir::Object& scale = instr.operand(epilogue.scale_slot);
    has_one_scale_ = scale.layout().strides[0] == 0;
    scales_ = has_one_scale_ ? builder.place(scale).origin() : place_vector(builder, scale);
    result_ = epilogue.requantization ? IntegerFinish::Result::bytes : IntegerFinish::Result::floats;
    if (!epilogue.requantization) return;
    rounding_ = rounding_of(*epilogue.requantization, epilogue.low, epilogue.high);
    if (!epilogue.sum) return;
    const ops::Epilogue::QuantizedSum& sum = *epilogue.sum;
    const bool is_signed =
        epilogue.residual && instr.operand(epilogue.residual_slot()).dtype() == DType::int8;
    const double gain = sum.residual_scale / sum.result.step;
    result_ = IntegerFinish::Result::summed_bytes;
    residual_ = std::exchange(to_.finish.residual, {});
    sum_ = {{},
            static_cast<std::uint8_t>(is_signed ? 0x80 : 0),
            static_cast<float>(gain),
            static_cast<float>(-gain * (sum.residual_zero + (is_signed ? 128 : 0))),
            rounding_of(sum.result, sum.low, sum.high)};
    sum_.result.per_step = static_cast<float>(sum.own_scale / sum.result.step);
  }

  const Activation& activation() const { return to_.activation; }

  IntegerFinish at(const Frame& frame, const Block& block, std::int32_t left_zero) const {
    const auto size = static_cast<std::int64_t>(size_of(to_.c.tensor.dtype));
    const auto [item, rows, columns] = block;
    IntegerFinish::Sum sum = sum_;
    sum.bytes = residual_.in<const std::uint8_t>(frame, to_.residual ? to_.residual->offset(item) : 0)
                    .from(rows.begin, columns.begin);
    const auto* scales = frame.at<const float>(scales_);
    return {.result = result_,
            .into = Rows<std::byte>{frame.at(to_.c.origin), to_.c.row_stride * size}.from(
                rows.begin, (to_.c.offset(item) + columns.begin) * size),
            .left_zero = left_zero,
            .scales = scales == nullptr || has_one_scale_ ? scales : scales + columns.begin,
            .has_one_scale = has_one_scale_,
            .finish = to_.finish_in<float>(frame, item).from(rows.begin, columns.begin),
            .rounding = rounding_,
            .sum = sum};
  }

 private:
  Destination to_;
  IntegerFinish::Result result_ = IntegerFinish::Result::integers;
  Address scales_;
  bool has_one_scale_ = false;
  IntegerFinish::Rounding rounding_;
  IntegerFinish::Sum sum_;
  PlacedRows residual_;  // if it is bytes
};

/// A batch of products, or the groups of a convolution. The depth is never cut into slabs, since a partial
/// sum might not be exact once it was float32.
struct Layer {
  /// Where a task's sums go.
  Block in_result(const Block& task) const {
    if (group_features == 0) return task;
    const std::int64_t first = task.item * group_features;
    return {0, task.rows, {first + task.columns.begin, first + task.columns.end}};
  }

  /// `rows_of(frame, task)` gives a task's left-hand side, and may use the scratch that `step` has.
  void add_step(PlanBuilder& builder, runtime::Step step,
                std::function<Rows<const Word>(const Frame&, const Block&)> rows_of) const {
    const std::size_t sums_at = align(step.local_bytes);
    if (panels.have_zeros()) step.local_bytes = sums_at + most_rows * sizeof(Word);
    step.run = [*this, sums_at, rows_of = std::move(rows_of), kernels = integer_kernels()](
                   const Frame& frame, std::int64_t index) {
      const Block task = gemm.in(frame).task(index);
      IntegerBlock block{task.rows.size(),
                         task.columns.size(),
                         depth,
                         rows_of(frame, task),
                         panels.in(frame, matrix_numbers.offset(task.item), task.columns.begin),
                         output.at(frame, in_result(task), input.zero(frame))};
      if (panels.have_zeros()) {
        auto* const sums = reinterpret_cast<std::int32_t*>(frame.local() + sums_at);
        const std::int64_t zeros = depth * kernels.bytes.per_word() * block.finish.left_zero;
        for (std::int64_t row = 0; row < block.rows; ++row)
          sums[row] = static_cast<std::int32_t>(kernels.sum_words(block.a.at(row), depth) - zeros);
        block.finish.row_sums = sums;
      }
      kernels.bytes.multiply(block);
    };
    const auto blocks = [*this](const Frame& frame, std::int64_t task, const Activation::Visit& visit) {
      visit(in_result(gemm.in(frame).task(task)));
    };
    const std::int64_t widest =
        std::min(gemm.at_capacity().most_columns(), group_features > 0 ? group_features : INT64_MAX);
    builder.add(output.activation().after(gemm.with_tasks(std::move(step)), widest, blocks));
  }

  OpenGemm<float> gemm;
  std::int64_t depth;  ///< In words.
  std::int64_t most_rows;
  Input input;
  Panels panels;
  Matrices matrix_numbers;  ///< The offset of each item is the number of its weights.
  Output output;
  std::int64_t group_features = 0;
};

/// Numbers the matrices of a batch of `distinct` ones, which is broadcast to the batch `all`.
Matrices number_matrices(Shape distinct, Shape all) {
  distinct.insert(distinct.end(), {1, 1});
  all.insert(all.end(), {1, 1});
  return Matrices(Placed{{}, DType::int64, Layout::row_major(distinct).broadcast_to(all)});
}

void lower_integer_matmul(const ir::Instr& instr, const IntegerProduct& op, const Factors& factors,
                          PlanBuilder& builder) {
  const IntegerKernel kernel = integer_kernels().bytes;
  const Input input(instr, factors.a, kernel.left, 1, builder);
  const Matrices& a = input.words();
  const Matrices b(Placed{{}, factors.b.dtype, distinct(factors.b.layout)});
  auto depth = std::make_shared<Shape>(a.columns * kernel.per_word(), WeightMatrices::kPadding);
  for (std::int64_t k = 0; k < b.rows; ++k) (*depth)[k] = k * b.row_stride;
  WeightMatrices matrices{{}, depth, b.columns, b.column_stride};
  for (std::int64_t item = 0; item < b.count(); ++item)
    matrices.starts.push_back(factors.b.layout.offset + b.offset(item));

  const auto batch_of = [](const Layout& layout) {
    return Shape(layout.shape.begin(), layout.shape.end() - 2);
  };
  const Layer layer{.gemm = {builder.threads(), a.count(), factors.to.c.open_rows(), b.columns, a.columns},
                    .depth = a.columns,
                    .most_rows = a.rows,
                    .input = input,
                    .panels = {instr, matrices, kernel.per_word(), builder},
                    .matrix_numbers = number_matrices(batch_of(b.tensor.layout), batch_of(factors.b.layout)),
                    .output = {instr, op.epilogue(), factors.to, builder}};
  layer.add_step(builder, {.kernel = "integer matmul"}, [a](const Frame& frame, const Block& task) {
    return a.in<const Word>(frame, task.item).from(task.rows.begin);
  });
}

/// For each group, a row for each (tap, channel), with the channels of a tap padded to `padded`.
WeightMatrices weights_of(const Convolution& conv, std::int64_t groups, std::int64_t padded) {
  const ops::Map3 map(conv.weights->layout());
  auto depth = std::make_shared<Shape>();
  ops::for_each_index(map.extents, [&](const ops::Index& tap) {
    for (std::int64_t channel = 0; channel < padded; ++channel)
      depth->push_back(channel < map.channels
                           ? map.at(0, tap[0], tap[1], tap[2]) + channel * map.channel_stride
                           : WeightMatrices::kPadding);
  });
  WeightMatrices matrices{{}, depth, conv.features / groups, map.batch_stride, true};
  for (std::int64_t group = 0; group < groups; ++group)
    matrices.starts.push_back(conv.weights->layout().offset + group * matrices.columns * map.batch_stride);
  return matrices;
}

/// The geometry of a map that has `channels`, and `pitch` from pixel to pixel.
Geometry with_pixels(Geometry geometry, std::int64_t channels, std::int64_t pitch) {
  ops::Map3& map = geometry.input;
  map.channels = channels;
  for (int axis = 2; axis >= 0; pitch *= map.extents.at(axis--)) map.strides.at(axis) = pitch;
  map.batch_stride = pitch;
  return geometry;
}

void lower_integer_depthwise(const ir::Instr& instr, const Convolution& conv, const Placed& pixels,
                             const Output& output, PlanBuilder& builder) {
  const Input input(instr, pixels, Left::uint8, ceil_div(pick<float>(gemm_kernels()).lanes, 4), builder);
  const Panels panels(instr, weights_of(conv, 1, 1), 1, builder);
  const Geometry geometry = with_pixels(conv.geometry, conv.features, 4 * input.words().row_stride);
  const double cycles =
      static_cast<double>(geometry.pixels() * conv.features) * static_cast<double>(geometry.taps() + 3) / 16;
  const std::int64_t tasks =
      task_count(builder, cycles, ceil_div(geometry.pixels(), DepthwiseBlock::kPixels));
  const auto block_of = [=, features = conv.features](std::int64_t task) {
    return Block{0, part_of(geometry.pixels(), tasks, task, DepthwiseBlock::kPixels), {0, features}};
  };
  const auto run = [=, depthwise = integer_kernels().depthwise](const Frame& frame, std::int64_t task) {
    const Block block = block_of(task);
    depthwise({&geometry, frame.at<const std::uint8_t>(input.words().origin), block.rows.begin,
               block.rows.size(), panels.in(frame, 0, 0), frame.local(),
               output.at(frame, block, input.zero(frame))});
  };
  builder.add(output.activation().after(
      {"integer depthwise", tasks, run, DepthwiseBlock::scratch_bytes(geometry)}, conv.features,
      [=](const Frame& /*frame*/, std::int64_t task, const Activation::Visit& visit) {
        visit(block_of(task));
      }));
}

void lower_integer_conv(const ir::Instr& instr, const IntegerProduct& op, const Convolution& conv,
                        const Placed& pixels, PlanBuilder& builder) {
  const Placed result{conv.output.origin,
                      instr.result().dtype(),
                      {{conv.geometry.pixels(), conv.features}, {conv.output.pitch, 1}}};
  const Output output(instr, op.epilogue(), {Matrices(result), conv.finish, std::nullopt, conv.activation},
                      builder);
  const auto [count, channels] = std::pair(pixels.layout.shape[0], pixels.layout.shape[1]);
  if (conv.groups > 1 && conv.groups == channels && conv.groups == conv.features)
    return lower_integer_depthwise(instr, conv, pixels, output, builder);

  const IntegerKernel kernel = integer_kernels().bytes;
  const Layout grouped = pixels.layout.reshape({count, conv.groups, channels / conv.groups})
                             .value()
                             .permute(std::array{1, 0, 2});
  const Input input(instr, pixels.with(grouped), kernel.left, 1, builder);
  const Matrices& words = input.words();
  const Geometry geometry =
      with_pixels(conv.geometry, words.columns, std::max(words.row_stride, words.columns));
  const std::int64_t depth = geometry.taps() * words.columns;
  const std::int64_t features = conv.features / conv.groups;
  const OpenGemm<float> gemm(builder.threads(), conv.groups, geometry.pixels(), features, depth);
  const bool is_pointwise = op.conv()->is_pointwise();
  // The odd cache line keeps rows out of each other's sets.
  const std::int64_t pitch = round_up(depth, 32) + 16;
  const std::int64_t most_rows = gemm.at_capacity().most_rows();

  const auto patches = [=, gather = pick<float>(window_kernels()).gather_patches](const Frame& frame,
                                                                                  const Block& task) {
    if (is_pointwise) return words.in<const Word>(frame, task.item).from(task.rows.begin);
    gather(geometry, words.in<const float>(frame, task.item).data, std::bit_cast<float>(input.padding(frame)),
           task.rows.begin, task.rows.size(), 0, depth, {frame.local<float>(), pitch});
    return Rows<const Word>{frame.local<Word>(), pitch};
  };
  const Layer layer{.gemm = gemm,
                    .depth = depth,
                    .most_rows = most_rows,
                    .input = input,
                    .panels = {instr, weights_of(conv, conv.groups, words.columns * kernel.per_word()),
                               kernel.per_word(), builder},
                    .matrix_numbers = number_matrices({conv.groups}, {conv.groups}),
                    .output = output,
                    .group_features = features};
  layer.add_step(
      builder, {.kernel = "integer conv", .local_bytes = is_pointwise ? 0 : most_rows * pitch * sizeof(Word)},
      patches);
}

}  // namespace

void lower_integer_product(const ir::Instr& instr, const IntegerProduct& op, PlanBuilder& builder) {
  if (op.conv() == nullptr)
    return with_factors(instr, op.epilogue(), builder,
                        [&](const Factors& factors) { lower_integer_matmul(instr, op, factors, builder); });
  with_pixels_as_rows(instr, *op.conv(), builder, [&](const Convolution& conv, const Placed& pixels) {
    lower_integer_conv(instr, op, conv, pixels, builder);
  });
}

}  // namespace plait::cpu
