// Seeded random programs agree between the cpu and reference devices.
#include <cstdlib>

#include "support/programs.hpp"

namespace plait {
namespace {

/// Grows a program of four-dimensional tensors. Every step keeps values of order one, and none amplifies
/// rounding errors much, so one tolerance serves all.
class RandomProgram : public test::Sample {
 public:
  explicit RandomProgram(int seed) : Sample(seed), dtype_(one_in(6) ? DType::float64 : DType::float32) {
    tensors_.push_back(random_input({pick(1, 2), pick(1, 24), pick(1, 12), pick(1, 12)}, dtype_));
    for (std::int64_t steps = pick(3, 16); steps > 0; --steps) {
      const Tensor next = grow(one_in(4) ? any_tensor() : tensors_.back());
      if (next.size() <= 20'000) tensors_.push_back(next);
      if (one_in(8)) output(next);
    }
    output(tensors_.back());
  }

  double tolerance() const { return dtype_ == DType::float32 ? 5e-5 : 1e-12; }

 private:
  Tensor any_tensor() { return tensors_[pick(0, std::ssize(tensors_) - 1)]; }
  int any_axis() { return one_in(2) ? 1 : static_cast<int>(pick(0, 3)); }

  Tensor fresh(const Shape& shape, double scale = 1) {
    const Array values = random(shape, dtype_, scale);
    return one_in(5) ? input(values) : graph.constant(values);
  }

  /// An earlier tensor of the shape if there is one, else one that broadcasts to it.
  Tensor partner(Shape shape) {
    for (int attempt = 0; attempt < 3; ++attempt) {
      if (Tensor other = any_tensor(); other.shape() == shape) return other;
    }
    if (one_in(2)) return fresh({shape[1], 1, 1});
    for (std::int64_t& extent : shape) extent = one_in(3) ? 1 : extent;
    return fresh(shape);
  }

  Tensor grow(const Tensor& x) {
    switch (pick(0, 11)) {
      case 0:
      case 1: return view(x);
      case 2: return unary(x);
      case 3:
      case 4: return binary(x, partner(x.shape()));
      case 5:
      case 6: return convolve(x);
      case 7: return (one_in(2) ? max_pool : average_pool)(program, x, {3, 3}, padded(3));
      case 8: return join(x);
      case 9: return matmul(program, x, fresh({x.dim(3), pick(1, 20)}, 1 / std::sqrt(x.dim(3))));
      case 10: return along_axis(x, any_axis());
      default:
        return relu(program, add(program, mul(program, x, fresh({x.dim(1), 1, 1})), fresh({x.dim(1), 1, 1})));
    }
  }

  Tensor view(const Tensor& x) {
    const int axis = any_axis();
    const auto [n, c, h, w] = std::array{x.dim(0), x.dim(1), x.dim(2), x.dim(3)};
    switch (pick(0, 5)) {
      case 0: return x.transpose(axis, any_axis());
      case 1: return x.flip(axis);
      case 2: return x.slice(axis, pick(0, x.dim(axis) - 1), x.dim(axis), pick(1, 2));
      case 3: return x.reshape(one_in(2) ? Shape{n, c * h, 1, w} : Shape{n, c, w, h});
      case 4: return x.slice(axis, 0, 1).broadcast_to(x.shape());
      default: return c % 2 == 0 ? x.reshape({n, 2, c / 2, h, w}).transpose(1, 2).reshape(x.shape()) : x;
    }
  }

  Tensor unary(const Tensor& x) {
    static constexpr std::array kFunctions = {neg, abs, tanh, erf, sigmoid, relu, sin};
    if (one_in(5)) return log(program, add(program, exp(program, clamp(program, x, -3, 3)), 1));
    if (one_in(5)) return cast(program, cast(program, x, DType::float64), dtype_);
    return kFunctions.at(pick(0, kFunctions.size() - 1))(program, x);
  }

  Tensor binary(const Tensor& a, const Tensor& b) {
    static constexpr std::array kFunctions = {add, add, sub, minimum, maximum};
    if (one_in(6)) return where(program, less(program, a, b), b, a);
    if (one_in(6)) return mul(program, a, tanh(program, b));
    const auto function = kFunctions.at(pick(0, kFunctions.size() - 1));
    return one_in(2) ? function(program, a, b) : function(program, b, a);
  }

  Window padded(std::int64_t kernel) {
    const Shape pads(2, kernel / 2);
    return {.strides = Shape(2, one_in(4) ? 2 : 1), .pad_before = pads, .pad_after = pads};
  }

  Tensor convolve(const Tensor& x) {
    const std::int64_t kernel = one_in(2) ? 1 : 3;
    const std::int64_t groups = one_in(4) ? x.dim(1) : 1;
    const std::int64_t channels = x.dim(1) / groups;
    const std::int64_t features = groups > 1 || one_in(2) ? x.dim(1) : pick(1, 40);
    const Tensor weights =
        fresh({features, channels, kernel, kernel}, 1 / std::sqrt(channels * kernel * kernel));
    return conv(program, x, weights, padded(kernel), groups);
  }

  Tensor join(const Tensor& x) {
    std::vector<Tensor> parts = {x};
    for (std::int64_t more = pick(1, 2); more > 0; --more) {
      const Tensor other = partner(x.shape()).broadcast_to(x.shape());
      parts.insert(one_in(2) ? parts.begin() : parts.end(), one_in(2) ? other : unary(other));
    }
    return concat(parts, any_axis());
  }

  Tensor along_axis(const Tensor& x, int axis) {
    if (one_in(3)) return softmax(program, x, axis);
    if (one_in(2)) {
      static constexpr std::array kReductions = {Reduction::mean, Reduction::min, Reduction::max};
      return reduce(program, kReductions.at(pick(0, 2)), x, one_in(2) ? Axes{axis} : Axes{2, 3}, true);
    }
    std::vector<std::int64_t> indices(pick(1, 9));
    for (std::int64_t& index : indices) index = pick(-x.dim(axis), x.dim(axis) - 1);
    return gather(program, x, input(Array::from({std::ssize(indices)}, indices)), axis);
  }

  DType dtype_;
  std::vector<Tensor> tensors_;
};

/// PLAIT_RANDOM_GRAPHS asks for a longer search.
int graph_count() {
  const char* count = std::getenv("PLAIT_RANDOM_GRAPHS");
  return count != nullptr ? std::stoi(count) : 400;
}

TEST(RandomGraphs, AgreeWithTheReference) {
  for (int seed = 0; seed < graph_count() && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const RandomProgram sample(seed);
    expect_cpu_agrees(sample, sample.tolerance(), {.math = seed % 2 == 0 ? Math::strict : Math::fast}, 1);
  }
}

TEST(RandomGraphs, AgreeWithAnyPassesLeftOut) {
  for (int seed = 0; seed < graph_count() / 2 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    RandomProgram sample(-seed);
    Options options{.math = Math::fast};
    for (const char* pass :
         {"remove-dead-code", "fold-constants", "fold-batch-norm", "fuse-epilogues", "fuse-elementwise",
          "choose-layouts", "fuse-separable", "remove-copies", "alias-concats"}) {
      if (sample.one_in(3)) options.skip_passes.emplace_back(pass);
    }
    expect_cpu_agrees(sample, sample.tolerance(), options, 1);
  }
}

}  // namespace
}  // namespace plait
