// Compute sets on CUDA. The views that are not contiguous are staged, each class of vertices is launched, and
// what they have staged for writing is copied back.
#include <map>

#include "backends/gpu/codegen/vertex_source.hpp"
#include "backends/gpu/drivers/nvrtc.hpp"
#include "backends/gpu/lowering/lowering.hpp"
#include "base/fail.hpp"
#include "ir/vertex_set.hpp"

namespace plait::gpu {
namespace {

/// Returns the line of the first error in an NVRTC log, or the first line of any other message.
std::string_view first_error_in(std::string_view message) {
  constexpr std::string_view kBeforeLog = "): ";
  if (message.starts_with("NVRTC could not"))
    message.remove_prefix(message.find(kBeforeLog) + kBeforeLog.size());
  return message.substr(0, message.find('\n'));
}

class ComputeSetLowering {
 public:
  ComputeSetLowering(const ir::Execute& execute, Lowering& gpu)
      : set_(execute.vertices()),
        bags_(execute.direct_reads()),
        gpu_(&gpu),
        own_(start_of(ir::VertexSet::kOwnSlot)) {}

  /// Adds nothing unless every class compiles.
  bool run() const {
    std::vector<Launch> launches;
    for (const ir::VertexSet::Batch& batch : set_->batches) {
      const auto decline = [&](const Error& error) {
        gpu_->fallback_reason = fmt::format("{}: {}", batch.type->name, first_error_in(error.what()));
        return false;
      };
      try {
        launches.push_back(launch_of(batch));
      } catch (const InputError& error) {
        return decline(error);
      } catch (const SourceRejected& error) {
        return decline(error);
      }
    }
    initialize();
    stage(false);
    for (std::size_t i = 0; i < launches.size(); ++i) {
      const std::size_t count = set_->batches[i].count;
      gpu_->add(fmt::format("{} vertices", count), std::move(launches[i]),
                static_cast<double>(count) / static_cast<double>(set_->vertices.size()));
    }
    stage(true);
    return true;
  }

 private:
  /// Points the FieldSpan at byte `span` of the own slot at byte `offset` of a slot.
  struct Link {
    std::int64_t span, offset, size;
  };
  /// A VertexSet::Move, whose elements are the work-items from `first_item`.
  struct Move {
    std::int64_t first_item, staged, offset, stride;
  };
  struct Moves {
    std::vector<Move> list;
    std::int64_t items = 0;
  };

  Pointer start_of(std::uint32_t slot) const { return gpu_->address_of(*bags_[slot]); }

  Launch launch_of(const ir::VertexSet::Batch& batch) const {
    const CudaCodelet codelet(*batch.type);
    const auto count = static_cast<std::int64_t>(batch.count);
    const auto refuse = [set = set_, &batch, reasons = codelet.reasons](
                            std::int32_t fault, std::int64_t thread, std::int64_t /*unused*/) {
      fail("vertex {} ({}): {}", set->vertices[batch.first + thread / batch.type->workers].number,
           batch.type->name, reasons.at(fault - Control::kFirstOwn));
    };
    return {.kernel = CudaCodelet::kKernel,
            .source = {},
            .function =
                gpu_->compile(codelet.source, CudaCodelet::kKernel, codelet.options, CudaCodelet::kGroupSize),
            .groups = divide_up(count * batch.type->workers, CudaCodelet::kGroupSize),
            .group_size = CudaCodelet::kGroupSize,
            .pointers = {own_ + batch.offset},
            .words = {count},
            .refuse = refuse};
  }

  Launch copying(DType dtype, Pointer bag, const Moves& moves, const std::string& name,
                 bool goes_back) const {
    return Kernel("vertices.cl", "stage_views")
        .type("T", dtype)
        .pass("own", own_)
        .pass("bag", std::move(bag))
        .pass("moves", gpu_->table(set_, name, [&] { return std::span(moves.list); }))
        .pass("move_count", std::ssize(moves.list))
        .pass("count", moves.items)
        .pass("goes_back", goes_back ? 1 : 0)
        .launch_over(moves.items);
  }

  /// Bags keep their places in an arena, so the vertices' pointers are set once.
  void initialize() const {
    if (set_->image.empty()) return;
    const Pointer image = gpu_->table(set_, "image", [&] { return std::span(set_->image); });
    gpu_->initialize(copying(DType::uint8, image, {{{0, 0, 0, 1}}, std::ssize(set_->image)}, "all", false));

    std::map<std::uint32_t, std::vector<Link>> by_slot;
    for (const ir::VertexSet::Binding& binding : set_->bindings) {
      const auto width = static_cast<std::int64_t>(size_of(bags_[binding.slot]->dtype()));
      by_slot[binding.slot].push_back(
          {static_cast<std::int64_t>(binding.span), binding.offset * width, binding.size});
    }
    for (const auto& [slot, links] : by_slot) {
      gpu_->initialize(Kernel("vertices.cl", "link_fields")
                           .pass("own", own_)
                           .pass("bag", start_of(slot))
                           .pass("links", gpu_->table(set_, fmt::format("links {}", slot),
                                                      [all = std::span(links)] { return all; }))
                           .pass("count", std::ssize(links))
                           .launch_over(std::ssize(links)));
    }
  }

  void stage(bool goes_back) const {
    std::map<std::uint32_t, Moves> by_slot;
    for (const ir::VertexSet::Move& move : set_->moves) {
      if (goes_back && !move.writes) continue;
      Moves& moves = by_slot[move.slot];
      moves.list.push_back({moves.items, static_cast<std::int64_t>(move.staged), move.offset, move.stride});
      moves.items += move.count;
    }
    const std::string name = goes_back ? "unstage" : "stage";
    for (const auto& [slot, moves] : by_slot) {
      gpu_->add(
          name,
          copying(bags_[slot]->dtype(), start_of(slot), moves, fmt::format("{} {}", name, slot), goes_back),
          0);
    }
  }

  std::shared_ptr<const ir::VertexSet> set_;
  std::span<ir::Bag* const> bags_;
  Lowering* gpu_;
  Pointer own_;
};

}  // namespace

bool lower_vertices(const ir::Instr& instr, Lowering& gpu) {
  const auto* execute = instr.as<ir::Execute>();
  if (execute == nullptr) return false;
  if (gpu.device().is_cuda) return ComputeSetLowering(*execute, gpu).run();
  gpu.fallback_reason = "only CUDA compiles codelets";
  return false;
}

}  // namespace plait::gpu
