#include "graph/front_end.hpp"
#include "ops/sparse.hpp"
#include "support/programs.hpp"

namespace plait {
namespace {

TEST(CpuBlockProduct, AgreesForEverySizeOfBlock) {
  const std::vector<std::int64_t> starts = {0, 2, 2, 5};
  const std::vector<std::int32_t> columns = {0, 3, 1, 2, 3};
  for (const DType dtype : {DType::float32, DType::float64}) {
    test::Sample s;
    for (const int height : {2, 3, 4, 6, 11}) {
      for (const int width : {2, 3, 5, 6}) {
        const auto pattern =
            std::make_shared<ops::BlockPattern>(ops::CsrPattern{4, starts, columns}, height, width);
        s.output(graph::apply(s.program, std::make_shared<ops::BlockProduct>(pattern),
                              {s.random_input({pattern->value_count()}, dtype),
                               s.random_input({pattern->cols * width}, dtype)}));
      }
    }
    test::expect_cpu_agrees(s, dtype == DType::float32 ? 1e-5 : 1e-13);
  }
}

}  // namespace
}  // namespace plait
