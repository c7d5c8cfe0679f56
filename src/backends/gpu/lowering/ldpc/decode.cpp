#include "ops/ldpc/decode.hpp"

#include <fmt/format.h>

#include "backends/gpu/lowering/inference.hpp"

namespace plait::gpu {
namespace {

using ops::Decode;

class CodeDecoder {
 public:
  CodeDecoder(const ir::Instr& instr, const Decode& op, Rows& rows, Lowering& gpu)
      : op_(&op),
        graph_(op.graph().get()),
        rows_(&rows),
        gpu_(&gpu),
        llr_(frames_of(instr.operand(0))),
        syndromes_(rows.operand_count() > 1 ? frames_of(instr.operand(1)) : llr_),
        bits_(rows.write(Decode::kBits)),
        satisfied_(rows.write(Decode::kSatisfied)),
        reliabilities_(op.settings().osd_order ? rows.scratch(DType::uint16, graph_->bit_count()) : bits_),
        factors_(op.settings().osd_order ? rows.scratch(DType::float64, 1) : bits_) {}

  void add_iterations() const {
    const Decode::Settings& settings = op_->settings();
    const Decode::FixedPoint fixed = op_->fixed_point().value_or(Decode::FixedPoint{});
    const std::int64_t groups = std::min(rows_->cases(), gpu_->groups_to_fill());
    const std::int64_t pitch =
        graph_->bit_count() + std::ssize(graph_->edges) * (settings.is_min_sum ? 1 : 2);
    Launch launch = kernel("ldpc.cl", "decode")
                        .pass("max_iter", settings.max_iter)
                        .pass_real("scale", settings.scale, DType::float32)
                        .pass("most_message", fixed.most_message)
                        .pass("most_llr", fixed.most_llr)
                        .pass("discount", fixed.discount)
                        .pass("most_coarse", fixed.most_coarse)
                        .pass("edge_count", std::ssize(graph_->edges))
                        .pass("workspace", scratch(DType::float32, groups * pitch))
                        .pass("workspace_pitch", pitch)
                        .pass("iterations", rows_->write(Decode::kIterations))
                        .pass("soft", settings.gives_posteriors ? rows_->write(Decode::kPosteriors) : bits_)
                        .launch(groups);
    launch.refuse = [](int code, std::int64_t frame, std::int64_t place) {
      constexpr int kNanLlr = 3;  // as in the kernel
      if (code == kNanLlr) Decode::refuse_llr(frame, place);
      Decode::refuse_syndrome(frame, place);
    };
    gpu_->add(op_->name(), std::move(launch));
  }

  void add_ordered_statistics(std::int64_t order) const {
    // A group's matrix has a bit for each pair of checks, so a large code gets fewer groups.
    constexpr std::int64_t kMostWords = 1 << 26;
    const std::int64_t checks = graph_->check_count();
    const std::int64_t words = divide_up(checks, 32);
    const std::int64_t matrix = words * (checks + 3);
    const std::int64_t groups =
        std::min({rows_->cases(), gpu_->groups_to_fill(), kMostWords / (matrix + 1) + 1});
    gpu_->add("ordered statistics",
              kernel("osd.cl", "ordered_statistics")
                  .pass("column_starts", list("column starts", graph_->column_starts))
                  .pass("column_rows", list("column rows", graph_->column_rows))
                  .pass("words", words)
                  .pass("order", order)
                  .pass("ranked", scratch(DType::uint64, groups * graph_->bit_count()))
                  .pass("others", scratch(DType::int32, groups * graph_->bit_count()))
                  .pass("pivots", scratch(DType::int32, groups * checks))
                  .pass("costs", scratch(DType::float64, groups * checks))
                  .pass("matrices", scratch(DType::uint32, groups * matrix))
                  .launch(groups),
              0);
  }

 private:
  /// Returns an operand with contiguous rows. It may share one row among all frames.
  Placed frames_of(const ir::Object& frames) const {
    return frames.layout().strides[1] == 1 ? gpu_->place(frames) : gpu_->row_major(frames);
  }

  Placed scratch(DType dtype, std::int64_t size) const {
    return gpu_->scratch(dtype, Layout::row_major({size}));
  }

  template <class T>
  Pointer list(const char* name, const std::vector<T>& values) const {
    return gpu_->table(op_->graph(), name, [&] { return std::span(values); });
  }

  /// Returns a Kernel with all that the two have in common.
  Kernel kernel(std::string_view file, const char* name) const {
    const auto exactly = [](double number) { return fmt::format("{:a}", number); };
    return Kernel(file, name)
        .type("T", llr_.dtype)
        .define("RESIDENT_GROUPS", 2)
        .define("IS_MIN_SUM", op_->settings().is_min_sum ? 1 : 0)
        .define("GIVES_POSTERIORS", op_->settings().gives_posteriors ? 1 : 0)
        .define("HAS_SYNDROMES", rows_->operand_count() > 1 ? 1 : 0)
        .define("HAS_OSD", op_->settings().osd_order ? 1 : 0)
        .define("MOST_EXPONENT",
                llr_.dtype == DType::float32 ? Decode::kMostExponent<float> : Decode::kMostExponent<double>)
        .define("ORDINARY", exactly(Decode::kOrdinary))
        .define("MOST_LLR", exactly(Decode::kMostLlr))
        .define("MOST_MESSAGE", exactly(Decode::kMostMessage))
        .define("SURE", exactly(Decode::kSure))
        .define("MOST_EXACT_DEGREE", Decode::kMostExactDegree)
        .define("CLOSENESS", exactly(Decode::kCloseness))
        .define("COARSE", Decode::FixedPoint::kCoarse)
        .define("LEAST_PEAK", exactly(Decode::FixedPoint::kLeastPeak))
        .define("MOST_PEAK", exactly(Decode::FixedPoint::kMostPeak))
        .pass("llr", llr_)
        .pass("llr_pitch", llr_.layout.strides[0])
        .pass("syndromes", syndromes_)
        .pass("syndrome_pitch", syndromes_.layout.strides[0])
        .pass("layers", list("layers", graph_->layers))
        .pass("layer_count", std::ssize(graph_->layers))
        .pass("rows", list("rows", graph_->rows))
        .pass("edges", list("edges", graph_->edges))
        .pass("frames", rows_->cases())
        .pass("bit_count", graph_->bit_count())
        .pass("check_count", graph_->check_count())
        .pass("bits", bits_)
        .pass("satisfied", satisfied_)
        .pass("reliabilities", reliabilities_)
        .pass("factors", factors_);
  }

  const Decode* op_;
  const ops::TannerGraph* graph_;
  Rows* rows_;
  Lowering* gpu_;
  // One that the settings leave unused stands in as another.
  Placed llr_;
  Placed syndromes_;
  Placed bits_;
  Placed satisfied_;
  Placed reliabilities_;
  Placed factors_;
};

}  // namespace

bool lower_decode(const ir::Instr& instr, Lowering& gpu) {
  const auto* op = ops::op_of<Decode>(instr);
  if (op == nullptr || !gpu.device().has_float64) return false;
  Rows rows(instr, gpu);
  const CodeDecoder decoder(instr, *op, rows, gpu);
  decoder.add_iterations();
  if (const auto order = op->settings().osd_order) decoder.add_ordered_statistics(*order);
  rows.finish();
  return true;
}

}  // namespace plait::gpu
