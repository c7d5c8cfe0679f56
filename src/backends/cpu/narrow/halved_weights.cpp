// Most language models are trained in bfloat16 or float16, and only widened when they are exported. Storing
// their weights in 16 bits again loses nothing, and halves what each token reads.
#include <array>
#include <cstring>

#include "backends/cpu/narrow/encoded_matmul.hpp"
#include "base/fail.hpp"

namespace plait::cpu {
namespace {

/// Weights pass through a buffer of this many, which stays in the first-level cache.
constexpr std::int64_t kHalvingRun = 4096;

/// Whether `format` holds every number of `bag`. Weights that it does not hold fail in their first run.
bool is_exact_in(Format format, const ir::Bag& bag, PlanBuilder& builder) {
  const auto count = static_cast<std::int64_t>(bag.size_bytes() / sizeof(float));
  constexpr std::int64_t kParts = 8;
  const auto test = [=, encode = decode_kernels(format).encode](std::byte* verdicts, auto bags,
                                                                std::int64_t part) {
    const Range range = part_of(count, kParts, part, kHalvingRun);
    alignas(kAlignment) std::array<float, kHalvingRun> values{};
    alignas(kAlignment) std::array<std::byte, 2 * kHalvingRun> codes{};
    bool is_exact = true;
    for (std::int64_t first = range.begin; is_exact && first < range.end; first += kHalvingRun) {
      std::memcpy(values.data(), bags[0] + first * sizeof(float),
                  std::min(kHalvingRun, range.end - first) * sizeof(float));
      is_exact = encode(values.data(), kHalvingRun, codes.data());
    }
    verdicts[part] = static_cast<std::byte>(is_exact);
  };
  const std::string recipe = fmt::format("exactness in format {}", static_cast<int>(format));
  return std::ranges::count(builder.inspect({recipe, {&bag}, kParts, kParts, test}), std::byte{0}) == 0;
}

PlacedRows pack_halves(Format format, const ir::Bag& bag, const Layout& matrix, PlanBuilder& builder) {
  const Matrices b(Placed{{}, DType::float32, matrix});
  const GemmKernels<float> kernels = pick<float>(gemm_kernels());
  const std::int64_t width = kernels.panel_width;
  const std::int64_t panels = ceil_div(b.columns, width);
  const std::int64_t panel_bytes = 2 * b.rows * width;
  const auto pack = [=, encode = decode_kernels(format).encode, copy = copy_kernel(sizeof(float))](
                        std::byte* result, auto bags, std::int64_t panel) {
    alignas(kAlignment) std::array<float, kHalvingRun> values{};
    for (std::int64_t row = 0; row < b.rows; row += kHalvingRun / width) {
      const std::int64_t rows = std::min(kHalvingRun / width, b.rows - row);
      const std::int64_t first = matrix.offset + row * b.row_stride + panel * width * b.column_stride;
      pack_rows<float>(kernels, copy, {bags[0] + first * sizeof(float), b.row_stride, b.column_stride},
                       {values.data(), 0}, rows, std::min(width, b.columns - panel * width));
      encode(values.data(), rows * width, result + panel * panel_bytes + 2 * row * width);
    }
  };
  const std::string recipe =
      fmt::format("panels of {} in format {} from {} {} {}", width, static_cast<int>(format), matrix.shape,
                  matrix.strides, matrix.offset);
  return {builder.derive({recipe, {&bag}, static_cast<std::size_t>(panels * panel_bytes), panels, pack}),
          panel_bytes};
}

}  // namespace

std::optional<EncodedWeights> pack_halved(const ir::Bag& bag, const Layout& matrix, PlanBuilder& builder) {
  for (const Format format : {Format::bfloat16, Format::float16}) {
    if (is_exact_in(format, bag, builder))
      return EncodedWeights{format, pack_halves(format, bag, matrix, builder)};
  }
  return std::nullopt;
}

}  // namespace plait::cpu
