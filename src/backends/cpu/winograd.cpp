// Winograd convolution: transform tiles of the input to points, multiply a matrix for each point, and
// transform the products back to tiles of the output.
#include "backends/cpu/conv.hpp"
#include "base/fail.hpp"

namespace plait::cpu {
namespace {

constexpr std::int64_t kLine = kAlignment / sizeof(float);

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

/// In multiply-adds of the matrix kernel.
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
      : pitch(round_up(columns, kLine) + (columns % 256 == 0 ? kLine : 0)),
        stride(round_up(tiles * pitch, 2 * kLine) + kLine) {}

  std::int64_t pitch;
  std::int64_t stride;
  std::int64_t start = 0;
};

/// The three stages, over points that have room for `capacity` tiles. If the points are multiplied
/// `in_order`, each product takes the place of the input before its own, which is spent and still in cache.
class Stages {
 public:
  Stages(const Convolution& conv, std::int64_t tile, std::int64_t capacity, bool in_order,
         PlanBuilder& builder)
      : conv_(conv),
        sizes_(conv, tile),
        kernels_(winograd_kernels(tile, sizes_.kernel)),
        gemm_(builder, 1, capacity, sizes_.features, sizes_.channels),
        inputs_(capacity, sizes_.channels),
        products_(capacity, sizes_.features),
        weights_(builder.derive(transformed_weights(tile))) {
    if (in_order) inputs_.stride = products_.stride = std::max(inputs_.stride, products_.stride);
    inputs_.start = (in_order ? 1 : sizes_.points) * products_.stride;
  }

  std::size_t points_bytes() const {
    return (inputs_.start + sizes_.points * inputs_.stride) * sizeof(float);
  }
  std::size_t zeros_bytes() const { return align(sizes_.channels * sizeof(float)); }

  // `memory` holds the points, with tile `base` in their first row.

  void transform_input(const Frame& frame, float* memory, std::int64_t base, Range tiles) const {
    std::fill_n(frame.local<float>(), sizes_.channels, 0.0F);
    kernels_.transform_input(view(inputs_, memory, base, tiles), frame.at<const float>(conv_.input),
                             frame.local<float>());
  }

  void multiply(const Frame& frame, float* memory, std::int64_t tiles, Range points) const {
    for (std::int64_t point = points.begin; point < points.end; ++point) {
      const Rows<const float> inputs{memory + inputs_.start + point * inputs_.stride, inputs_.pitch};
      const float* weights = frame.at<const float>(weights_) + point * gemm_.packed_size();
      // Whole vectors of features, since the rows have room and the transform reads them.
      const Gemm<float>::Task task{0, {0, tiles}, {0, round_up(sizes_.features, gemm_.kernels().lanes)}};
      gemm_.run(
          task, [&](Range slab) { return inputs.from(0, slab.begin); }, weights,
          {memory + point * products_.stride, products_.pitch}, {}, weights + gemm_.packed_size());
    }
  }

  void transform_output(const Frame& frame, float* memory, std::int64_t base, Range tiles) const {
    kernels_.transform_output(view(products_, memory, base, tiles), sizes_.features,
                              conv_.finish.in<float>(frame), conv_.output.in<float>(frame));
  }

 private:
  // NOLINTNEXTLINE(readability-non-const-parameter): the input transform writes through it
  WinogradTiles view(const Points& points, float* memory, std::int64_t base, Range tiles) const {
    return {&conv_.geometry, tiles.begin, tiles.size(),
            Rows<float>{memory + points.start, points.pitch}.from(tiles.begin - base), points.stride};
  }

  /// For each point, a matrix of channels by features, in panels.
  runtime::Derivation transformed_weights(std::int64_t tile) const {
    const std::int64_t width = gemm_.kernels().panel_width;
    const WeightReader<float> reader(conv_);
    runtime::Derivation derivation =
        reader.derivation(fmt::format("winograd {} in panels of {}", tile, width));
    derivation.bytes = sizes_.points * gemm_.packed_size() * sizeof(float);
    derivation.tasks = gemm_.panels();
    derivation.run = [=, sizes = sizes_, gemm = gemm_, kernels = kernels_](std::byte* result, auto bags,
                                                                           std::int64_t panel) {
      constexpr std::int64_t kRun = 256;       // weights of each tap that are transformed at a time
      std::array<float, 5 * 5 * kRun> taps{};  // the columns past the last feature stay zero

      const Range features{panel * width, std::min((panel + 1) * width, sizes.features)};
      for (std::int64_t first = 0; first < sizes.channels; first += kRun / width) {
        const Range channels{first, std::min(first + kRun / width, sizes.channels)};
        reader.read(bags, channels, features, {taps.data(), width}, kRun);
        float* into = reinterpret_cast<float*>(result) + panel * gemm.panel_size() + first * width;
        kernels.transform_weights({taps.data(), kRun}, {into, gemm.packed_size()}, channels.size() * width);
      }
    };
    return derivation;
  }

  Convolution conv_;
  Sizes sizes_;
  WinogradKernels kernels_;
  Gemm<float> gemm_;
  Points inputs_;
  Points products_;
  Address weights_;
};

/// Each task takes a block of tiles through all three stages, in its own cache.
void add_blocks(const std::string& name, const Convolution& conv, std::int64_t tile, std::int64_t blocks,
                PlanBuilder& builder) {
  const Sizes sizes(conv, tile);
  const Stages stages(conv, tile, ceil_div(sizes.tiles, blocks), true, builder);
  const auto run = [=](const Frame& frame, std::int64_t block) {
    const Range tiles = part_of(sizes.tiles, blocks, block);
    auto* memory = reinterpret_cast<float*>(frame.local() + stages.zeros_bytes());
    stages.transform_input(frame, memory, tiles.begin, tiles);
    stages.multiply(frame, memory, tiles.size(), {0, sizes.points});
    stages.transform_output(frame, memory, tiles.begin, tiles);
  };
  builder.add({name, blocks, run, stages.zeros_bytes() + stages.points_bytes()});
}

/// With too few blocks to go round, the threads share each stage, and so the weights. The bits are the same.
void add_stages(const std::string& name, const Convolution& conv, std::int64_t tile, PlanBuilder& builder) {
  const Sizes sizes(conv, tile);
  const Stages stages(conv, tile, sizes.tiles, false, builder);
  const Address memory = builder.scratch(stages.points_bytes());
  const auto elements = static_cast<double>(sizes.tiles * sizes.points);
  const std::int64_t tile_parts =
      task_count(builder, elements * static_cast<double>(sizes.channels + sizes.features) / 2, sizes.tiles);
  const std::int64_t point_parts = task_count(builder, estimated_cost(sizes) / 16, sizes.points);

  builder.add({name + " in", tile_parts,
               [=](const Frame& frame, std::int64_t task) {
                 stages.transform_input(frame, frame.at<float>(memory), 0,
                                        part_of(sizes.tiles, tile_parts, task));
               },
               stages.zeros_bytes(), 0});
  builder.add({name, point_parts, [=](const Frame& frame, std::int64_t task) {
                 stages.multiply(frame, frame.at<float>(memory), sizes.tiles,
                                 part_of(sizes.points, point_parts, task));
               }});
  builder.add({name + " out", tile_parts,
               [=](const Frame& frame, std::int64_t task) {
                 stages.transform_output(frame, frame.at<float>(memory), 0,
                                         part_of(sizes.tiles, tile_parts, task));
               },
               0, 0});
}

}  // namespace

std::int64_t winograd_tile(const Convolution& conv) {
  const auto& [depth, down, across] = conv.geometry.slides;
  const auto is_plain = [](const ops::Slide& slide) { return slide.stride == 1 && slide.dilation == 1; };
  const bool is_flat = depth.kernel == 1 && conv.geometry.output[0] == 1 && depth.pad_before == 0;
  const std::int64_t kernel = across.kernel;
  if (conv.groups != 1 || !is_flat || !is_plain(down) || !is_plain(across)) return 0;
  if (down.kernel != kernel || (kernel != 3 && kernel != 5)) return 0;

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
