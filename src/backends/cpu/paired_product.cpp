#include "backends/cpu/paired_product.hpp"

#include <algorithm>
#include <array>

#include "base/shape.hpp"

namespace plait::cpu {
namespace {

/// An odd number of cache lines keeps the copied rows out of each other's cache sets.
std::int64_t scaled_pitch(std::int64_t depth) { return (ceil_div(depth, kLineFloats) | 1) * kLineFloats; }

/// Multiplies `a` classically by `panels` balanced panels from `first`, and undoes their scaling.
void multiply_unpaired(const GemmKernels<float>& classical, const PairedKernels& kernels,
                       const PairedBlock& paired, Rows<const float> a, std::span<const ScaledRow> rows,
                       std::int64_t first, std::int64_t panels) {
  if (rows.empty()) return;
  const GemmBlock<float>& block = paired.block;
  const std::int64_t width = classical.panel_width;
  const std::int64_t columns = std::min(panels * width, block.columns - first * width);
  const float* next = first * width + columns < block.columns ? block.b.at(first + panels) : block.next_b;
  for (std::int64_t done = 0; done < columns; done += kLineFloats)
    __builtin_prefetch(paired.scales + (first + done / width) * block.b.pitch + done % width);
  alignas(kAlignment) std::array<float, 3072> buffer;
  const Rows<float> sums{buffer.data(), panels * width};
  const std::int64_t band = std::ssize(buffer) / sums.pitch;
  for (std::int64_t row = 0; row < std::ssize(rows); row += band) {
    const auto part = rows.subspan(row, std::min(band, std::ssize(rows) - row));
    classical.multiply(
        {std::ssize(part), columns, block.depth, a.from(row), block.b.from(first), sums, {}, next});
    for (std::int64_t done = 0, panel = first; done < columns; done += width, ++panel) {
      kernels.finish({sums.at(0, done), sums.pitch},
                     {part, std::min(width, columns - done), paired.scales + panel * block.b.pitch,
                      block.finish.from(0, panel * width), block.c.from(0, panel * width)});
    }
  }
}

}  // namespace

bool is_worth_pairing(std::int64_t columns, std::int64_t depth) {
  const std::optional<PairedKernels> kernels = paired_kernels();
  return kernels && depth % kPairedStep == 0 && kernels->pays(columns, depth);
}

std::size_t paired_bytes(std::int64_t rows, std::int64_t depth) {
  return rows * (scaled_pitch(depth) * sizeof(float) + sizeof(ScaledRow));
}

void multiply_paired(const GemmKernels<float>& classical, const PairedKernels& kernels,
                     const PairedBlock& paired) {
  const GemmBlock<float>& block = paired.block;
  const std::int64_t width = classical.panel_width;
  const std::int64_t panels = ceil_div(block.columns, width);
  const Rows<float> copy{reinterpret_cast<float*>(paired.scratch), scaled_pitch(block.depth)};
  const std::span rows(reinterpret_cast<ScaledRow*>(copy.at(block.rows)), block.rows);

  if (paired.is_short) {
    const std::int64_t streams = block.rows == 1 ? 4 : 1;  // the panels that the kernel reads at once
    kernels.scale_rows(block.a, block.depth, /*pairs=*/false, copy, rows);
    for (std::int64_t panel = 0; panel < panels; panel += streams)
      multiply_unpaired(classical, kernels, paired, {copy.data, copy.pitch}, rows, panel, streams);
    return;
  }

  std::optional<std::int64_t> even;
  for (std::int64_t panel = 0; panel < panels; ++panel) {
    const std::int64_t column = panel * width;
    const std::int64_t columns = std::min(width, block.columns - column);
    const float* scales = paired.scales + panel * block.b.pitch;
    const float* next = panel + 1 < panels ? block.b.at(panel + 1) : block.next_b;
    const Finish<float> finish = block.finish.from(0, column);
    const Rows<float> c = block.c.from(0, column);
    // Those of the next panel, or else of the next slab.
    const float* next_scales =
        panel + 1 < panels ? scales + block.b.pitch : paired.scales + kPanelScales * width;
    for (std::int64_t i = 0; i <= kIsDense * width; i += kLineFloats) __builtin_prefetch(next_scales + i);
    if (scales[kIsDense * width] == 0) {
      classical.multiply({block.rows, columns, block.depth, block.a, block.b.from(panel), c, finish, next});
      continue;
    }
    if (!even) even = kernels.scale_rows(block.a, block.depth, /*pairs=*/true, copy, rows);
    if (*even > 0) {
      kernels.multiply({copy.data, copy.pitch}, block.b.at(panel), block.depth,
                       {rows.first(*even), columns, scales, finish, c}, next);
    }
    multiply_unpaired(classical, kernels, paired, {copy.at(*even), copy.pitch}, rows.subspan(*even), panel,
                      1);
  }
}

}  // namespace plait::cpu
