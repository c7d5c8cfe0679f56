#include "ops/ldpc/decode.hpp"
#include <fmt/format.h>

#include "backends/gpu/lowering/lowering.hpp"

namespace plait::gpu {
namespace {

Kernel decoding_kernel(const ops::Decode& op, DType dtype) {
  using ops::Decode;
  const auto exactly = [](double number) { return fmt::format("{:a}", number); };
  const Decode::FixedPoint fixed = op.fixed_point().value_or(Decode::FixedPoint{});
  Kernel kernel("ldpc.cl", "decode");
  kernel.type("T", dtype)
      .define("IS_MIN_SUM", op.settings().is_min_sum ? 1 : 0)
      .define("GIVES_POSTERIORS", op.settings().gives_posteriors ? 1 : 0)
      .define("MOST_EXPONENT",
              dtype == DType::float32 ? Decode::kMostExponent<float> : Decode::kMostExponent<double>)
      .define("ORDINARY", exactly(Decode::kOrdinary))
      .define("MOST_LLR", exactly(Decode::kMostLlr))
      .define("MOST_MESSAGE", exactly(Decode::kMostMessage))
      .define("SURE", exactly(Decode::kSure))
      .define("MOST_EXACT_DEGREE", ops::Decode::kMostExactDegree)
      .define("CLOSENESS", exactly(Decode::kCloseness))
      .define("COARSE", Decode::FixedPoint::kCoarse)
      .define("LEAST_PEAK", exactly(Decode::FixedPoint::kLeastPeak))
      .define("MOST_PEAK", exactly(Decode::FixedPoint::kMostPeak))
      .pass("max_iter", op.settings().max_iter)
      .pass_real("scale", op.settings().scale, DType::float32)
      .pass("most_message", fixed.most_message)
      .pass("most_llr", fixed.most_llr)
      .pass("discount", fixed.discount)
      .pass("most_coarse", fixed.most_coarse);
  return kernel;
}

/// Passes an operand whose rows are contiguous, and which may share one row among all frames.
void pass_frames(Kernel& kernel, const std::string& name, const std::string& pitch, const ir::Object& frames,
                 Lowering& gpu) {
  const Placed rows = frames.layout().strides[1] == 1 ? gpu.place(frames) : gpu.row_major(frames);
  kernel.pass(name, rows).pass(pitch, rows.layout.strides[0]);
}

}  // namespace

bool lower_decode(const ir::Instr& instr, Lowering& gpu) {
  using ops::Decode;
  const auto* op = ops::op_of<Decode>(instr);
  if (op == nullptr || op->graph()->edges.empty() || !gpu.device().has_float64) return false;
  if (op->settings().osd_order) {
    gpu.fallback_reason = "with ordered statistics";
    return false;
  }
  const ops::TannerGraph& graph = *op->graph();
  const std::int64_t frames = instr.operand(0).shape()[0];
  const std::int64_t groups = std::min(frames, gpu.groups_to_fill());
  const std::int64_t pitch =
      graph.bit_count() + std::ssize(graph.edges) * (op->settings().is_min_sum ? 1 : 2);
  Kernel kernel = decoding_kernel(*op, instr.operand(0).dtype());
  kernel.pass("layers", gpu.table(op->graph(), "layers", [&] { return std::span(graph.layers); }))
      .pass("rows", gpu.table(op->graph(), "rows", [&] { return std::span(graph.rows); }))
      .pass("edges", gpu.table(op->graph(), "edges", [&] { return std::span(graph.edges); }))
      .pass("layer_count", std::ssize(graph.layers))
      .pass("frames", frames)
      .pass("bit_count", graph.bit_count())
      .pass("check_count", graph.check_count())
      .pass("edge_count", std::ssize(graph.edges))
      .pass("workspace", gpu.scratch(DType::float32, Layout::row_major({groups, pitch})))
      .pass("workspace_pitch", pitch)
      .define("HAS_SYNDROMES", std::ssize(instr.operands()) - 1);
  pass_frames(kernel, "llr", "llr_pitch", instr.operand(0), gpu);
  if (instr.operands().size() > 1) {
    pass_frames(kernel, "syndromes", "syndrome_pitch", instr.operand(1), gpu);
  } else {
    kernel.pass("syndromes", Pointer()).pass("syndrome_pitch", 0);
  }

  std::vector<std::pair<Placed, Placed>> copies;
  const auto pass_result = [&](const char* name, std::size_t result) {
    const Placed into = gpu.place(instr.result(result));
    const Layout dense = Layout::row_major(into.layout.shape);
    const Placed written = into.layout.strides == dense.strides ? into : gpu.scratch(into.dtype, dense);
    kernel.pass(name, written);
    copies.emplace_back(written, into);
  };
  pass_result("bits", Decode::kBits);
  pass_result("satisfied", Decode::kSatisfied);
  pass_result("iterations", Decode::kIterations);
  if (op->settings().gives_posteriors) {
    pass_result("soft", Decode::kPosteriors);
  } else {
    kernel.pass("soft", Pointer());
  }
  Launch launch = kernel.launch(groups);
  launch.refuse = [](int code, std::int64_t frame, std::int64_t place) {
    constexpr int kNanLlr = 3;  // as in the kernel
    if (code == kNanLlr) Decode::refuse_llr(frame, place);
    Decode::refuse_syndrome(frame, place);
  };
  gpu.add(op->name(), std::move(launch));
  for (const auto& [written, into] : copies) add_copy(gpu, written, into);
  return true;
}

}  // namespace plait::gpu
