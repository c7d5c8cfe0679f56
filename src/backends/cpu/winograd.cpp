// Winograd convolution: transform tiles of the input to points, multiply a matrix for each point, and
// transform the products back to tiles of the output. A tile whose inputs differ much in magnitude is
// computed directly instead. Each tile is judged by its own inputs, so the bits do not depend on the tasks.
#include <utility>

#include "backends/cpu/conv.hpp"
#include "base/fail.hpp"

namespace plait::cpu {
namespace {

/// The sizes of one convolution's matrices, for one size of tile.
struct Sizes {
  Sizes(const Convolution& conv, std::int64_t tile)
      : kernel(conv.geometry.slides[2].kernel),
        points((tile + kernel - 1) * (tile + kernel - 1)),
        tiles(conv.geometry.input.batch * ceil_div(conv.geometry.output[1], tile) *
              ceil_div(conv.geometry.output[2], tile)),
        channels(conv.geometry.input.channels),
        features(conv.features) {}

  std::int64_t weight_bytes() const { return points * channels * features * std::int64_t{sizeof(float)}; }

  /// Tiles that go through all three stages together. Few keep the points in cache, but each block reads all
  /// the weights, so there are more where those come from memory.
  std::int64_t block_tiles() const { return weight_bytes() <= 4 << 20 ? 24 : 120; }
  std::int64_t blocks() const { return ceil_div(tiles, block_tiles()); }

  std::int64_t kernel;
  std::int64_t points;
  std::int64_t tiles;
  std::int64_t channels;
  std::int64_t features;
};

/// The cost is counted in multiply-adds of the matrix kernel.
double estimated_cost(const Sizes& sizes) {
  // Per element of the points, on either side; and per weight, which comes from memory while the kernel
  // works.
  constexpr double kTransform = 14;
  constexpr double kFetch = 14;
  const auto tiles = static_cast<double>(sizes.tiles);
  const auto weights = static_cast<double>(sizes.points * sizes.channels * round_up(sizes.features, 8));
  return weights * std::max(tiles + kFetch / 4, kFetch) +
         kTransform * tiles * static_cast<double>(sizes.points * (sizes.channels + sizes.features));
}

/// The points of some tiles: a matrix for each, with a row for each tile. The odd cache line keeps the
/// matrices, which the transforms cross, out of each other's cache sets.
struct Points {
  Points(std::int64_t tiles, std::int64_t columns)
      : pitch(round_up(columns, kLineFloats) + (columns % 256 == 0 ? kLineFloats : 0)),
        stride(round_up(tiles * pitch, 2 * kLineFloats) + kLineFloats) {}

  std::int64_t pitch;
  std::int64_t stride;
  std::int64_t start = 0;
};

/// Direct convolution of the tiles that are not even, which is to say that their inputs differ much in
/// magnitude.
class Fallback {
 public:
  Fallback(const Convolution& conv, std::int64_t tile, const PlanBuilder& builder)
      : conv_(conv),
        tile_(tile),
        gemm_(builder.threads(), 1, kMostPixels, conv.features,
              conv.geometry.taps() * conv.geometry.input.channels),
        gather_(pick<float>(window_kernels()).gather_patches) {}

  const Gemm<float>& gemm() const { return gemm_; }
  /// The bytes that this uses at the start of the thread's scratch.
  std::size_t local_bytes() const {
    return kMostPixels * (gemm_.slab_pitch() + sums_pitch()) * sizeof(float);
  }

  void run(const Frame& frame, const WinogradTiles& tiles, const float* weights) const {
    std::array<Range, kMostPixels> lines{};
    std::size_t count = 0;
    for (std::int64_t tile = 0; tile < tiles.count; ++tile) {
      if (tiles.is_even[tile]) continue;
      const OutputTile outputs(conv_.geometry, tile_, tiles.first + tile);
      for (std::int64_t y = 0; y < outputs.rows; ++y) {
        const std::int64_t first = outputs.first_pixel + y * conv_.geometry.line_length();
        lines[count++] = {first, first + outputs.columns};
        if (std::cmp_equal(count, kMostPixels / tile_))
          convolve(frame, {lines.data(), std::exchange(count, 0)}, weights);
      }
    }
    if (count > 0) convolve(frame, {lines.data(), count}, weights);
  }

 private:
  /// Pixels that share one pass over the weights.
  static constexpr std::int64_t kMostPixels = 8 * kTileRows;

  std::int64_t sums_pitch() const { return round_up(conv_.features, kLineFloats); }

  void convolve(const Frame& frame, std::span<const Range> lines, const float* weights) const {
    const Rows<float> patches{frame.local<float>(), gemm_.slab_pitch()};
    const Rows<float> sums{patches.at(kMostPixels), sums_pitch()};
    const auto gather_slab = [&](Range slab) {
      for (std::int64_t row = 0; const Range& line : lines) {
        gather_(conv_.geometry, frame.at<const float>(conv_.input), 0, line.begin, line.size(), slab.begin,
                slab.size(), patches.from(row));
        row += line.size();
      }
      return Rows<const float>{patches.data, patches.pitch};
    };
    std::int64_t pixels = 0;
    for (const Range& line : lines) pixels += line.size();
    gemm_.run({0, {0, pixels}, {0, conv_.features}}, gather_slab, weights, sums, {});

    for (std::int64_t row = 0; const Range& line : lines) {
      gemm_.kernels().finish({sums.at(row), sums.pitch}, 1, conv_.finish.in<float>(frame).from(line.begin),
                             conv_.output.in<float>(frame).from(line.begin), line.size(), conv_.features);
      row += line.size();
    }
  }

  Convolution conv_;
  std::int64_t tile_;
  Gemm<float> gemm_;
  decltype(WindowKernels<float>::gather_patches) gather_;
};

/// The three stages, over points that have room for `capacity` tiles. If the points are multiplied
/// `in_order`, each product takes the place of the input before its own, which is spent and still in cache.
class Stages {
 public:
  Stages(const Convolution& conv, std::int64_t tile, std::int64_t capacity, bool in_order,
         PlanBuilder& builder)
      : conv_(conv),
        sizes_(conv, tile),
        capacity_(capacity),
        kernels_(winograd_kernels(tile, sizes_.kernel)),
        largest_in_columns_(pick<float>(reduce_kernels(ops::Reduce::Kind::max)).across_rows),
        gemm_(builder.threads(), 1, capacity, sizes_.features, sizes_.channels),
        fallback_(conv, tile, builder),
        inputs_(capacity, sizes_.channels),
        products_(capacity, sizes_.features),
        weights_(builder.derive(packed_weights(tile))) {
    if (in_order) inputs_.stride = products_.stride = std::max(inputs_.stride, products_.stride);
    inputs_.start = (in_order ? 1 : sizes_.points) * products_.stride;
  }

  std::size_t memory_bytes() const { return points_size() * sizeof(float) + capacity_ * sizeof(bool); }
  /// The bytes that this uses at the start of the thread's scratch.
  std::size_t local_bytes() const {
    return align(std::max(2 * round_up(range_size(), kLineFloats) * sizeof(float), fallback_.local_bytes()));
  }

  // `memory` holds the points, with tile `base` in their first row, and then whether each tile is even.

  void transform_input(const Frame& frame, float* memory, std::int64_t base, Range tiles) const {
    auto* range = frame.local<float>();
    largest_in_columns_({frame.at<const float>(weights_) + ranges_start(), range_size()}, range,
                        gemm_.panels(), range_size());
    float* shared_gains = range + sizes_.channels;
    for (std::int64_t i = 0; i < sizes_.channels; ++i) shared_gains[i] = std::min(range[i], -shared_gains[i]);
    float* zeros = range + range_size();
    std::fill_n(zeros, round_up(sizes_.channels, kLineFloats), 0.0F);
    kernels_.transform_input(
        view(inputs_, memory, base, tiles), frame.at<const float>(conv_.input), zeros,
        {.gains = range, .shared_gains = shared_gains, .has_weak_taps = range[range_size() - 1] != 0});
  }

  void multiply(const Frame& frame, float* memory, std::int64_t tiles, Range points) const {
    if (std::ranges::none_of(std::span(is_even(memory), tiles), std::identity())) return;
    for (std::int64_t point = points.begin; point < points.end; ++point) {
      const Rows<const float> inputs{memory + inputs_.start + point * inputs_.stride, inputs_.pitch};
      const float* weights = frame.at<const float>(weights_) + point * gemm_.packed_size();
      // Whole vectors of features, since the rows have room and the transform reads them.
      const Gemm<float>::Task task{0, {0, tiles}, {0, round_up(sizes_.features, gemm_.kernels().lanes)}};
      gemm_.run(
          task, [&](Range slab) { return inputs.from(0, slab.begin); }, weights,
          {memory + point * products_.stride, products_.pitch}, {}, nullptr, weights + gemm_.packed_size());
    }
  }

  void transform_output(const Frame& frame, float* memory, std::int64_t base, Range tiles) const {
    const WinogradTiles products = view(products_, memory, base, tiles);
    kernels_.transform_output(products, sizes_.features, conv_.finish.in<float>(frame),
                              conv_.output.in<float>(frame));
    fallback_.run(frame, products, frame.at<const float>(weights_) + taps_start());
  }

 private:
  std::int64_t points_size() const { return inputs_.start + sizes_.points * inputs_.stride; }
  bool* is_even(float* memory) const { return reinterpret_cast<bool*>(memory + points_size()); }

  WinogradTiles view(const Points& points, float* memory, std::int64_t base, Range tiles) const {
    const Rows<float> rows = Rows<float>{memory + points.start, points.pitch}.from(tiles.begin - base);
    bool* verdicts = is_even(memory) + tiles.begin - base;
    return {&conv_.geometry, tiles.begin, tiles.size(), rows, points.stride, verdicts};
  }

  // The weights are a matrix of channels by features for each point, in panels; then the taps themselves, in
  // the fallback's panels; and then the range of each panel: the gains of the channels, their negated shared
  // gains, and 1 if it has weak taps.
  std::int64_t taps_start() const { return sizes_.points * gemm_.packed_size(); }
  std::int64_t ranges_start() const { return taps_start() + fallback_.gemm().packed_size(); }
  std::int64_t range_size() const { return 2 * sizes_.channels + 1; }

  runtime::Derivation packed_weights(std::int64_t tile) const {
    const std::int64_t width = gemm_.kernels().panel_width;
    const WeightReader<float> reader(conv_);
    runtime::Derivation derivation =
        reader.derivation(fmt::format("winograd {} in panels of {}", tile, width));
    derivation.bytes = (ranges_start() + gemm_.panels() * range_size()) * sizeof(float);
    derivation.tasks = gemm_.panels();
    derivation.run = [=, sizes = sizes_, gemm = gemm_, kernels = kernels_, taps_start = taps_start(),
                      ranges_start = ranges_start(),
                      range_size = range_size()](std::byte* result, auto bags, std::int64_t panel) {
      auto* const weights = reinterpret_cast<float*>(result);
      const std::int64_t tap_count = sizes.kernel * sizes.kernel;
      const Rows<float> taps{weights + taps_start + panel * tap_count * gemm.panel_size(), gemm.panel_size()};
      const Range features{panel * width, std::min((panel + 1) * width, sizes.features)};
      if (features.size() < width) std::fill_n(taps.data, tap_count * taps.pitch, 0.0F);

      constexpr std::int64_t kRun = 256;  // weights of each tap that stay in the first-level cache
      for (std::int64_t first = 0; first < sizes.channels; first += kRun / width) {
        const Range channels{first, std::min(first + kRun / width, sizes.channels)};
        reader.read(bags, channels, features, {taps.at(0, first * width), width}, taps.pitch);
        kernels.transform_weights({taps.at(0, first * width), taps.pitch},
                                  {weights + panel * gemm.panel_size() + first * width, gemm.packed_size()},
                                  channels.size() * width);
      }
      float* range = weights + ranges_start + panel * range_size;
      kernels.find_gains({taps.data, width}, tap_count, sizes.channels, range, range + sizes.channels);
      range[range_size - 1] = kernels.has_weak_taps({taps.data, width}, tap_count, sizes.channels) ? 1 : 0;
    };
    return derivation;
  }

  Convolution conv_;
  Sizes sizes_;
  std::int64_t capacity_;
  WinogradKernels kernels_;
  decltype(ReduceKernels<float>::across_rows) largest_in_columns_;
  Gemm<float> gemm_;
  Fallback fallback_;
  Points inputs_;
  Points products_;
  Address weights_;
};

/// Adds the `step` that writes the output, each of whose tasks has an even part of the tiles.
void add_output_step(runtime::Step step, const Convolution& conv, std::int64_t tile, PlanBuilder& builder) {
  const auto blocks = [tile, geometry = conv.geometry, sizes = Sizes(conv, tile), tasks = step.tasks](
                          const Frame& /*frame*/, std::int64_t task, const Activation::Visit& visit) {
    const std::int64_t width = geometry.line_length();
    for (auto [next, end] = part_of(sizes.tiles, tasks, task); next < end;) {
      const OutputTile first(geometry, tile, next);
      const std::int64_t length = std::min((end - next) * tile, width - first.x);
      for (std::int64_t y = 0; y < first.rows; ++y) {
        const std::int64_t pixel = first.first_pixel + y * width;
        visit({0, {pixel, pixel + length}, {0, sizes.features}});
      }
      next += ceil_div(length, tile);
    }
  };
  add_product_step(builder, conv.activation.after(std::move(step), conv.features, blocks));
}

/// Each task takes a block of tiles through all three stages, in its own cache.
void add_blocks(const std::string& name, const Convolution& conv, std::int64_t tile, std::int64_t blocks,
                PlanBuilder& builder) {
  const Sizes sizes(conv, tile);
  const Stages stages(conv, tile, ceil_div(sizes.tiles, blocks), true, builder);
  const auto run = [=](const Frame& frame, std::int64_t block) {
    const Range tiles = part_of(sizes.tiles, blocks, block);
    auto* memory = reinterpret_cast<float*>(frame.local() + stages.local_bytes());
    stages.transform_input(frame, memory, tiles.begin, tiles);
    stages.multiply(frame, memory, tiles.size(), {0, sizes.points});
    stages.transform_output(frame, memory, tiles.begin, tiles);
  };
  add_output_step({name, blocks, run, stages.local_bytes() + stages.memory_bytes()}, conv, tile, builder);
}

/// With too few blocks to go round, the threads share each stage, and so the weights. The bits are the same.
void add_stages(const std::string& name, const Convolution& conv, std::int64_t tile, PlanBuilder& builder) {
  const Sizes sizes(conv, tile);
  const Stages stages(conv, tile, sizes.tiles, false, builder);
  const Address memory = builder.scratch(stages.memory_bytes());
  const auto elements = static_cast<double>(sizes.tiles * sizes.points);
  const std::int64_t tile_parts =
      task_count(builder, elements * static_cast<double>(sizes.channels + sizes.features) / 2, sizes.tiles);
  const std::int64_t point_parts = task_count(builder, estimated_cost(sizes) / 16, sizes.points);

  const auto transform_input = [=](const Frame& frame, std::int64_t task) {
    stages.transform_input(frame, frame.at<float>(memory), 0, part_of(sizes.tiles, tile_parts, task));
  };
  const auto multiply = [=](const Frame& frame, std::int64_t task) {
    stages.multiply(frame, frame.at<float>(memory), sizes.tiles, part_of(sizes.points, point_parts, task));
  };
  const auto transform_output = [=](const Frame& frame, std::int64_t task) {
    stages.transform_output(frame, frame.at<float>(memory), 0, part_of(sizes.tiles, tile_parts, task));
  };
  add_product_step(builder, {name + " in", tile_parts, transform_input, stages.local_bytes(), 0});
  add_product_step(builder, {name, point_parts, multiply});
  add_output_step({name + " out", tile_parts, transform_output, stages.local_bytes(), 0}, conv, tile,
                  builder);
}

}  // namespace

std::int64_t winograd_tile(const Convolution& conv) {
  const auto& [depth, down, across] = conv.geometry.slides;
  const auto is_plain = [](const ops::Slide& slide) { return slide.stride == 1 && slide.dilation == 1; };
  const bool is_flat = depth.kernel == 1 && conv.geometry.output[0] == 1 && depth.pad_before == 0;
  const std::int64_t kernel = across.kernel;
  if (conv.groups != 1 || !is_flat || !is_plain(down) || !is_plain(across)) return 0;
  if (down.kernel != kernel || (kernel != 3 && kernel != 5)) return 0;
  // With fewer channels, so many pixels are near zero by chance that few tiles are even.
  if (conv.geometry.input.channels < 4) return 0;

  // The direct method also gathers its patches, at a cost of about four features.
  double least =
      static_cast<double>(conv.geometry.pixels()) *
      static_cast<double>(kernel * kernel * conv.geometry.input.channels * (round_up(conv.features, 8) + 4));
  std::int64_t best = 0;

  for (std::int64_t tile = 2; tile + kernel - 1 <= 8; tile += 2) {
    if (const double cost = estimated_cost(Sizes(conv, tile)); cost < least) {
      least = cost;
      best = tile;
    }
  }
  return best;
}

void lower_winograd(const Convolution& conv, std::int64_t tile, PlanBuilder& builder) {
  const std::string name = fmt::format("winograd {0}x{0}", tile);
  const std::int64_t blocks = Sizes(conv, tile).blocks();
  const std::int64_t threads = builder.threads();
  if (threads > 1 && blocks < 2 * threads) return add_stages(name, conv, tile, builder);
  add_blocks(name, conv, tile, round_up(blocks, threads), builder);
}

}  // namespace plait::cpu
