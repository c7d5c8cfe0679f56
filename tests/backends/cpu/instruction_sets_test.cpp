// Says which instruction sets the other tests have not run on this machine, and fails if they pass over one
// that it has.
#include <hwy/targets.h>

#include <fstream>
#include <iterator>
#include <set>

#include "backends/cpu/backend.hpp"
#include "kernels/integer_gemm.hpp"
#include "support/programs.hpp"

namespace plait {
namespace {

struct InstructionSet {
  const char* title;
  const char* kernels;  ///< As `cpu::instruction_set` names them.
  std::int64_t target;
  const char* flag_for_dot_products = nullptr;  ///< In /proc/cpuinfo.
};

bool processor_has(const std::string& flag) {
  std::ifstream words("/proc/cpuinfo");
  return std::find(std::istream_iterator<std::string>(words), {}, flag) !=
         std::istream_iterator<std::string>();
}

class InstructionSets : public ::testing::TestWithParam<InstructionSet> {};

TEST_P(InstructionSets, AreTested) {
  const auto [title, kernels, target, flag] = GetParam();
  if ((target & HWY_TARGETS) == 0) GTEST_SKIP() << "skipped the " << title << " kernels: this build has none";
  if ((target & (hwy::SupportedTargets() | HWY_STATIC_TARGET)) == 0 ||
      (flag != nullptr && !processor_has(flag)))
    GTEST_SKIP() << "skipped the " << title << " kernels: this processor cannot run them";

  std::set<std::pair<std::string, bool>> visited;
  test::with_and_without_dot_products([&] {
    test::for_each_instruction_set(
        [&] { visited.emplace(cpu::instruction_set(), cpu::integer_kernels().bytes.per_word() == 4); });
  });
  EXPECT_THAT(visited, ::testing::Contains(std::pair(kernels, flag != nullptr)));
}

#if defined(__x86_64__)
constexpr std::array kInstructionSets = {
    InstructionSet{"AVX512_VNNI", "AVX-512", HWY_AVX3, "avx512_vnni"},
    InstructionSet{"AVX512", "AVX-512", HWY_AVX3}, InstructionSet{"AVX_VNNI", "AVX2", HWY_AVX2, "avx_vnni"},
    InstructionSet{"AVX2", "AVX2", HWY_AVX2},
    InstructionSet{"portable", (HWY_TARGETS & HWY_EMU128) != 0 ? "EMU128" : "SCALAR",
                   HWY_EMU128 | HWY_SCALAR}};
#else
constexpr std::array kInstructionSets = {InstructionSet{"NEON_dot_products", "NEON", HWY_NEON, "asimddp"},
                                         InstructionSet{"NEON", "NEON", HWY_NEON}};
#endif

INSTANTIATE_TEST_SUITE_P(Each, InstructionSets, ::testing::ValuesIn(kInstructionSets),
                         [](const auto& each) { return each.param.title; });

}  // namespace
}  // namespace plait
