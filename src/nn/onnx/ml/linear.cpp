// Linear models and support vector machines, as matrix products.
#include <numeric>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "nn/onnx/ml/scores.hpp"
#include "ops/coupling.hpp"

namespace plait::nn::onnx {
namespace {

Tensor float_rows(Node& node, Program& program) {
  return as_type(program, feature_rows(node), DType::float32);
}

/// The input times `count` rows of coefficients, plus the attribute `offsets`.
Tensor linear_scores(Node& node, Program& program, std::int64_t count, std::string_view offsets) {
  const Tensor x = float_rows(node, program);
  const Tensor scores =
      matmul(program, x, node.constant(get_matrix(node, "coefficients", count, x.dim(1))).transpose());
  const std::optional<Array> bias = find_vector(node, offsets);
  return bias ? add(program, scores, node.constant(*bias).broadcast_to({count})) : scores;
}

Tensor linear_regressor(Node& node, Program& program) {
  return transformed(program, linear_scores(node, program, node.integer("targets", 1), "intercepts"),
                     post_transform(node));
}

/// The probabilities of two classes, or else their margins, from one margin. ONNX Runtime gives 1 - margin
/// for the first if there is a transform that it does not apply.
Tensor binary_scores(Program& program, const Tensor& margin, Transform transform, bool adds_to_one) {
  if (transform == Transform::logistic) return sigmoid(program, both_scores(program, margin, false));
  return both_scores(program, margin, adds_to_one);
}

std::vector<Tensor> linear_classifier(Node& node, Program& program) {
  node.ignore("multi_class");  // it says how the model was trained
  const std::int64_t classes = class_labels(node).size();
  const bool is_binary = classes == 2 && get_vector(node, "coefficients").size() == feature_rows(node).dim(1);
  const Tensor scores = linear_scores(node, program, is_binary ? 1 : classes, "intercepts");
  if (!is_binary)
    return {best_labels(node, program, scores), transformed(program, scores, post_transform(node))};
  return {best_labels(node, program, both_scores(program, scores, false)),
          binary_scores(program, scores, post_transform(node), true)};
}

/// A support vector machine's kernel function, between the node's input and its support vectors.
class SvmKernel {
 public:
  SvmKernel(Node& node, Program& program, std::int64_t vectors)
      : program_(&program),
        kind_(node.choice<Kind>("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"})),
        x_(float_rows(node, program)) {
    std::vector<float> parameters =
        node.find<std::vector<float>>("kernel_params").value_or(std::vector<float>());
    parameters.resize(3);
    std::tie(gamma_, offset_, degree_) = std::tie(parameters[0], parameters[1], parameters[2]);
    const Array supports = get_matrix(node, "support_vectors", vectors, x_.dim(1));
    supports_ = node.constant(supports);
    if (kind_ == Kind::rbf) expand_distances(node, supports);
  }

  /// The sums [rows, n] of the kernel at the vectors from `first` on, with the weights [vectors, n].
  Tensor weigh(std::int64_t first, const Tensor& weights) const {
    Program& program = *program_;
    const Tensor supports = supports_.slice(0, first, first + weights.dim(0)).transpose();
    if (kind_ == Kind::linear) return matmul(program, x_, collapse(supports, weights));
    const Tensor products = as_type(program, matmul(program, x_, supports), DType::float32);
    if (kind_ == Kind::rbf) return matmul(program, exp(program, products), weights);
    const Tensor base = add(program, mul(program, products, gamma_), offset_);
    return matmul(program, kind_ == Kind::sigmoid ? tanh(program, base) : power(base), weights);
  }

 private:
  enum class Kind : std::uint8_t { linear, polynomial, rbf, sigmoid };

  /// The terms of a linear machine's weights cancel, so they are summed in float64.
  Tensor collapse(const Tensor& supports, const Tensor& weights) const {
    const auto wide = [&](const Tensor& x) { return cast(*program_, x, DType::float64); };
    return cast(*program_, matmul(*program_, wide(supports), wide(weights)), DType::float32);
  }

  Tensor power(const Tensor& base) const {
    constexpr float kMostFactors = 8;
    if (!(degree_ >= 1 && degree_ <= kMostFactors) || degree_ != std::floor(degree_))
      return pow(*program_, base, degree_);
    Tensor product = base;
    for (int factors = 1; factors < static_cast<int>(degree_); ++factors)
      product = mul(*program_, product, base);
    return product;
  }

  /// Makes -gamma |x - s|^2 the product of [x, |x|^2, 1] and gamma [2 s, -1, -|s|^2]. The terms cancel, so
  /// the origin moves to the mean of the vectors, and vectors that are still far from it get float64.
  void expand_distances(Node& node, const Array& supports) {
    constexpr double kLargestFloatTerm = 16;  // which leaves the exponent right to about 2e-6
    const std::int64_t count = supports.shape()[0];
    const std::int64_t width = supports.shape()[1];
    const std::vector<double> given = to_vector<double>(supports);
    std::vector<double> sums(width);
    for (std::int64_t i = 0; i < supports.size(); ++i) sums[i % width] += given[i];
    std::vector<float> centre;
    centre.reserve(width);
    for (const double sum : sums) centre.push_back(static_cast<float>(sum / static_cast<double>(count)));

    std::vector<double> expanded;
    double largest = 0;
    for (std::int64_t i = 0; i < count; ++i) {
      double square = 0;
      for (std::int64_t j = 0; j < width; ++j) {
        const double moved = given[i * width + j] - centre[j];
        expanded.push_back(2 * gamma_ * moved);
        square += gamma_ * moved * moved;
      }
      expanded.insert(expanded.end(), {-gamma_, -square});
      largest = std::max(largest, square);
    }
    const DType dtype = largest > kLargestFloatTerm ? DType::float64 : DType::float32;
    supports_ = node.constant(to_array(dtype, {count, width + 2}, expanded));
    Program& program = *program_;
    const Tensor x =
        sub(program, as_type(program, x_, dtype), node.constant(to_array(dtype, {width}, centre)));
    x_ = concat({x, reduce(program, Reduction::sum, mul(program, x, x), {1}, true),
                 filled(node.graph(), dtype, {x.dim(0), 1}, 1)},
                1);
  }

  Program* program_;
  Kind kind_;
  Tensor x_;
  Tensor supports_;
  float gamma_ = 0;
  float offset_ = 0;
  float degree_ = 0;
};

/// A machine with no support vectors is a linear model, whatever its kernel.
Tensor scores_without_vectors(Node& node, Program& program, std::int64_t count) {
  for (const std::string_view name : {"kernel_type", "kernel_params", "support_vectors"}) node.ignore(name);
  return linear_scores(node, program, count, "rho");
}

Tensor svm_regressor(Node& node, Program& program) {
  post_transform(node);  // there is one target
  const std::int64_t vectors = node.integer("n_supports", 0);
  Tensor scores = vectors == 0
                      ? scores_without_vectors(node, program, 1)
                      : add(program,
                            SvmKernel(node, program, vectors)
                                .weigh(0, node.constant(get_matrix(node, "coefficients", vectors, 1))),
                            node.constant(get_matrix(node, "rho", 1, 1)));
  if (!node.flag("one_class")) return scores;
  return where(program, less(program, 0, scores), filled(node.graph(), DType::float32, {}, 1), -1);
}

/// The pairs of classes i < j, in the order of a one-against-one machine's scores.
class ClassPairs {
 public:
  ClassPairs(Node& node, Program& program, std::int64_t classes)
      : node_(&node), program_(&program), classes_(classes) {
    check_table(classes * classes);
  }

  std::int64_t size() const { return classes_ * (classes_ - 1) / 2; }

  /// [rows, pairs], where a positive score favours i. Each class's vectors have a weight against each other
  /// class.
  Tensor scores(const Shape& counts) const {
    const Array coefficients = get_matrix(*node_, "coefficients", classes_ - 1,
                                          std::accumulate(counts.begin(), counts.end(), std::int64_t{0}));
    const Tensor weights = node_->constant(coefficients).transpose();
    const SvmKernel kernel(*node_, *program_, weights.dim(0));
    const Tensor rho = node_->constant(get_matrix(*node_, "rho", 1, size()));
    if (classes_ == 2) return add(*program_, kernel.weigh(0, weights), rho);

    std::vector<Tensor> parts;
    for (std::int64_t first = 0; const std::int64_t count : counts) {
      parts.push_back(kernel.weigh(first, weights.slice(0, first, first + count)));
      first += count;
    }
    Shape firsts;
    Shape seconds;
    for_each_pair([&](std::int64_t i, std::int64_t j) {
      firsts.push_back(i * (classes_ - 1) + j - 1);
      seconds.push_back(j * (classes_ - 1) + i);
    });
    const Tensor halves = concat(parts, 1);
    return add(*program_, add(*program_, columns(halves, firsts), columns(halves, seconds)), rho);
  }

  /// For each class, how many of its pairs it wins.
  Tensor votes(const Tensor& scores) const {
    Program& program = *program_;
    const Tensor wins = cast(program, less(program, 0, scores), DType::float32);
    if (classes_ == 2) return concat({wins, sub(program, 1, wins)}, 1);
    return reduce(program, Reduction::sum, as_matrices(wins), {2});
  }

  /// By Platt's scaling of each score, and then by coupling the pairs.
  Tensor probabilities(const Tensor& scores) const {
    Program& program = *program_;
    const auto per_pair = [&](std::string_view name) {
      return node_->constant(get_matrix(*node_, name, 1, size()));
    };
    constexpr double kLeast = 1e-7;  // as in LIBSVM
    const Tensor odds = add(program, mul(program, scores, per_pair("prob_a")), per_pair("prob_b"));
    const Tensor r = as_matrices(clamp(program, sigmoid(program, neg(program, odds)), kLeast, 1 - kLeast));
    const Tensor losses = r.transpose();
    const Tensor indices = node_->graph().arange(classes_);
    const Tensor q = where(program, equal(program, indices, indices.reshape({classes_, 1})),
                           reduce(program, Reduction::sum, mul(program, losses, losses), {2}, true),
                           neg(program, mul(program, r, losses)));
    return graph::apply_all(program, std::make_shared<ops::CouplePairs>(), {q}).front();
  }

 private:
  template <class Visit>
  void for_each_pair(const Visit& visit) const {
    for (std::int64_t i = 0; i < classes_; ++i) {
      for (std::int64_t j = i + 1; j < classes_; ++j) visit(i, j);
    }
  }

  Tensor columns(const Tensor& x, const Shape& indices) const {
    return gather(*program_, x, node_->constant(Array::from({std::ssize(indices)}, indices)), 1);
  }

  /// [rows, classes, classes], with each pair's share at (i, j), the rest of 1 at (j, i), and zeros between.
  Tensor as_matrices(const Tensor& shares) const {
    Shape pairs(classes_ * classes_);
    std::vector<float> signs(pairs.size());
    std::int64_t pair = 0;
    for_each_pair([&](std::int64_t i, std::int64_t j) {
      pairs[i * classes_ + j] = pairs[j * classes_ + i] = pair++;
      signs[i * classes_ + j] = 1;
      signs[j * classes_ + i] = -1;
    });
    Program& program = *program_;
    const Tensor sign = node_->constant(Array::from({std::ssize(signs)}, signs));
    return add(program, mul(program, columns(shares, pairs), sign), relu(program, neg(program, sign)))
        .reshape({shares.dim(0), classes_, classes_});
  }

  Node* node_;
  Program* program_;
  std::int64_t classes_;
};

std::vector<Tensor> svm_classifier(Node& node, Program& program) {
  const std::int64_t classes = class_labels(node).size();
  const Transform transform = post_transform(node);
  const Shape counts = node.find<Shape>("vectors_per_class").value_or(Shape());
  const bool has_probabilities = find_vector(node, "prob_a").has_value();
  node.ignore("prob_b");
  if (std::ranges::all_of(counts, [](std::int64_t count) { return count == 0; })) {
    const Tensor scores = scores_without_vectors(node, program, classes);
    return {best_labels(node, program, scores), transformed(program, scores, transform)};
  }
  if (std::ssize(counts) != classes || std::ranges::min(counts) < 0 || std::ranges::max(counts) > INT32_MAX)
    fail("its vectors_per_class, {}, does not suit {} classes", counts, classes);

  const ClassPairs pairs(node, program, classes);
  const Tensor scores = pairs.scores(counts);
  const Tensor labels = best_labels(node, program, pairs.votes(scores));
  if (has_probabilities) return {labels, transformed(program, pairs.probabilities(scores), transform)};
  if (classes > 2) return {labels, transformed(program, scores, transform)};
  return {labels, binary_scores(program, scores, transform, transform != Transform::none)};
}

}  // namespace

Operators linear_model_operators() {
  return {
      {"ai.onnx.ml.LinearClassifier", linear_classifier},
      {"ai.onnx.ml.LinearRegressor", linear_regressor},
      {"ai.onnx.ml.SVMClassifier", svm_classifier},
      {"ai.onnx.ml.SVMRegressor", svm_regressor},
  };
}

}  // namespace plait::nn::onnx
