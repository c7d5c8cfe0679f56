#include <plait/profile.hpp>

#include "check.hpp"

PROGRAM(profile) {
  const plait::Peaks measured = plait::measure_peaks({.device = "reference"});
  CHECK(measured.flops_per_second > 0 && measured.bytes_per_second > 0);

  const std::vector<plait::StepProfile> steps = {
      {.kernel = "gemm", .label = "first", .seconds = 2, .flops = 1e9}};
  CHECK(plait::to_table(steps, {.flops_per_second = 2e9, .bytes_per_second = 1e9}).find("25%") !=
        std::string::npos);
  CHECK(plait::to_chrome_trace(steps).starts_with(R"({"traceEvents":[{"name":"first")"));
}
