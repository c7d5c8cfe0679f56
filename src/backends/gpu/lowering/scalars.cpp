// The check of lengths, and the seeds of noise.
#include "backends/gpu/lowering/lowering.hpp"
#include "ops/lengths.hpp"
#include "ops/seed.hpp"

namespace plait::gpu {
namespace {

void lower_length_check(const ops::CheckLengths& op, const Placed& from, const Placed& into, Lowering& gpu) {
  const std::int64_t count = into.layout.size();
  Launch launch = Kernel("scalars.cl", "check_lengths")
                      .define("BAD_LENGTH", Control::kFirstOwn)
                      .pass("from", from)
                      .pass("into", into)
                      .pass("count", count)
                      .pass("most", op.most())
                      .walk({{"into", into.layout}, {"from", from.layout}})
                      .launch_over(count);
  launch.refuse = [op](int /*code*/, std::int64_t length, std::int64_t /*unused*/) { op.refuse(length); };
  gpu.add("check lengths", std::move(launch));
}

void lower_seed(const Placed& last, const Placed& next, Lowering& gpu) {
  gpu.add("next seed", Kernel("scalars.cl", "next_seed")
                           .define("MULTIPLIER", ops::NextSeed::kMultiplier)
                           .define("INCREMENT", ops::NextSeed::kIncrement)
                           .pass("last", last)
                           .pass("next", next)
                           .pass("tickets", gpu.table(std::vector<std::int32_t>(1)))
                           .pass("entropy", static_cast<std::int64_t>(ops::NextSeed::entropy()))
                           .launch(1, 1));
}

}  // namespace

bool lower_scalars(const ir::Instr& instr, Lowering& gpu) {
  if (const auto* check = ops::op_of<ops::CheckLengths>(instr)) {
    lower_length_check(*check, gpu.place(instr.operand(0)), gpu.place(instr.result()), gpu);
  } else if (ops::op_of<ops::NextSeed>(instr) != nullptr) {
    lower_seed(gpu.place(instr.operand(0)), gpu.place(instr.result()), gpu);
  } else {
    return false;
  }
  return true;
}

}  // namespace plait::gpu
