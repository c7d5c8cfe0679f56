#include "backends/cpu/narrow/rounded_matmul.hpp"

#include "base/fail.hpp"

namespace plait::cpu {
namespace {

constexpr std::int64_t kRunWords = kRoundedRun / 2;

}  // namespace

RoundedProduct::RoundedProduct(const Matrices& a, Destination to, std::int64_t least_rows,
                               PlanBuilder& builder)
    : to_(std::move(to)),
      rows_(a.rows),
      depth_(a.columns),
      words_(builder.scratch(a.count() * runs() * rows_ * kRunWords * sizeof(Word))),
      steps_(builder.scratch(a.count() * runs() * rows_ * sizeof(float))) {
  const auto count = [least_rows, rows = to_.c.open_rows()](const Frame& frame) {
    return rows.in(frame) >= least_rows ? rows.in(frame) : 0;
  };
  const auto round = [a, *this](const Frame& frame, Range rows) {
    for (std::int64_t part = 0; part < a.count() * runs(); ++part) {
      const Range depth = depth_of(part % runs());
      const Rows<const float> from = a.in<const float>(frame, part / runs()).from(0, depth.begin);
      for (std::int64_t row = rows.begin; row < rows.end; ++row) {
        const std::int64_t place = part * rows_ + row;
        frame.at<float>(steps_)[place] =
            kernels_.round_row(from.at(row), depth.size(), frame.at<Word>(words_) + place * kRunWords);
      }
    }
  };
  add_open_step(builder, {.kernel = "round to 16 bits", .share = 0}, rows_,
                static_cast<double>(a.count() * depth_) / 2, count, round);
}

void RoundedProduct::multiply(const Frame& frame, const Block& block, std::int64_t run,
                              Rows<const std::byte> panels) const {
  const auto [item, rows, columns] = block;
  const std::int64_t place = (item * runs() + run) * rows_ + rows.begin;
  const Rows<float> into = to_.c.in<float>(frame, item).from(rows.begin, columns.begin);
  const Finish<float> finish = to_.finish_in<float>(frame, item).from(rows.begin, columns.begin);
  kernels_.multiply_rounded({rows.size(),
                             columns.size(),
                             ceil_div(depth_of(run).size(), 2),
                             {frame.at<const Word>(words_) + place * kRunWords, kRunWords},
                             panels,
                             {.into = {reinterpret_cast<std::byte*>(into.data), into.pitch * 4},
                              .row_scales = frame.at<const float>(steps_) + place,
                              .finish = finish.part(run == 0, run + 1 == runs(), into)}});
}

void lower_rounded_matmul(const Factors& factors, const ir::Bag& weights, PlanBuilder& builder) {
  const Matrices a = with_contiguous_rows(builder, factors.a);
  const Matrices b(factors.b);
  const RoundedProduct product(a, factors.to, 1, builder);
  const OpenGemm<float> gemm(builder.threads(), a.count(), factors.to.c.open_rows(), b.columns,
                             ceil_div(a.columns, 2), Packing::by_task);
  const GemmKernels<float> kernels = gemm.at_capacity().kernels();
  const std::int64_t width = kernels.panel_width;
  const std::int64_t panels = gemm.at_capacity().panels();

  // The panels of one run lie together, since a task takes them in that order.
  const auto pitch_of = [width](Range depth) {
    return (PanelHeader::kRows + ceil_div(depth.size(), 2)) * width * 4;
  };
  const std::int64_t run_bytes = panels * pitch_of({0, kRoundedRun});
  const auto pack = [&, copy = copy_kernel(sizeof(float))](std::byte* result, auto bags, std::int64_t panel) {
    std::vector<float> floats(kRoundedRun * width);
    for (std::int64_t run = 0; run < product.runs(); ++run) {
      const Range depth = product.depth_of(run);
      const std::int64_t first =
          b.tensor.layout.offset + depth.begin * b.row_stride + panel * width * b.column_stride;
      pack_rows<float>(kernels, copy, {bags[0] + first * 4, b.row_stride, b.column_stride},
                       {floats.data(), 0}, depth.size(), std::min(width, b.columns - panel * width));
      product.kernels().round_panel(floats.data(), depth.size(),
                                    result + run * run_bytes + panel * pitch_of(depth));
    }
  };
  const std::int64_t last = product.runs() - 1;
  const std::string recipe = fmt::format("rounded panels of {} from {} {} {} {} {}", width, b.rows, b.columns,
                                         b.row_stride, b.column_stride, b.tensor.layout.offset);
  const Address packed =
      builder.derive({recipe,
                      {&weights},
                      static_cast<std::size_t>(last * run_bytes + panels * pitch_of(product.depth_of(last))),
                      panels,
                      pack});

  const auto multiply = [=](const Frame& frame, std::int64_t index) {
    const Block task = gemm.in(frame).task(index);
    for (std::int64_t run = 0; run < product.runs(); ++run) {
      const Rows<const std::byte> all{frame.at(packed) + run * run_bytes, pitch_of(product.depth_of(run))};
      product.multiply(frame, task, run, all.from(task.columns.begin / width));
    }
  };
  add_matmul_step(builder, "16-bit matmul", gemm, factors.to, multiply, 0);
}

}  // namespace plait::cpu
