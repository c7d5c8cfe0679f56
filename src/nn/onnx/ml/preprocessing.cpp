// Scaling, imputing, encoding and selecting features.
#include <bit>
#include <cmath>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "nn/onnx/ml/scores.hpp"

namespace plait::nn::onnx {
namespace {

/// An attribute with one number, or one for each position of the last axis of `x`.
Tensor per_feature(Node& node, Program& program, const Array& values, const Tensor& x) {
  if (values.size() != 1 && (x.rank() == 0 || values.size() != x.dim(x.rank() - 1)))
    fail("it has {} values, which do not suit an input of {}", values.size(), x.shape());
  return as_type(program, node.constant(values.size() == 1 ? values.reshape({}) : values), x.dtype());
}

Tensor scaler(Node& node, Program& program) {
  const Tensor x = as_type(program, node.input(0),
                           node.input(0).dtype() == DType::float64 ? DType::float64 : DType::float32);
  const auto attribute = [&](std::string_view name) {
    return per_feature(node, program, get_vector(node, name), x);
  };
  return as_type(program, mul(program, sub(program, x, attribute("offset")), attribute("scale")),
                 DType::float32);
}

Tensor normalizer(Node& node, Program& program) {
  enum class Norm : std::uint8_t { max, l1, l2 };
  const auto norm = node.choice<Norm>("norm", {"MAX", "L1", "L2"});
  const Tensor x = as_type(program, feature_rows(node), DType::float32);
  const auto total = [&](Reduction reduction, const Tensor& terms) {
    return reduce(program, reduction, terms, {1}, true);
  };
  Tensor size = norm == Norm::max
                    ? total(Reduction::max, x)
                    : total(Reduction::sum, norm == Norm::l1 ? abs(program, x) : mul(program, x, x));
  if (norm == Norm::l2) size = sqrt(program, size);
  return div(program, x, where(program, equal(program, size, 0), 1, size)).reshape(node.input(0).shape());
}

Tensor binarizer(Node& node, Program& program) {
  const Tensor& x = node.input(0);
  const Tensor wide = is_wide_float(x.dtype()) ? x : cast(program, x, DType::float32);
  return cast(program, less(program, node.real("threshold", 0), wide), x.dtype());
}

Tensor imputer(Node& node, Program& program) {
  const Tensor& x = node.input(0);
  const float real = node.real("replaced_value_float", 0);
  const std::int64_t integer = node.integer("replaced_value_int64", 0);
  const Tensor values =
      per_feature(node, program, get_vector(node, {"imputed_value_floats", "imputed_value_int64s"}), x);
  if (!is_float(x.dtype())) return where(program, equal(program, x, integer), values, x);
  return std::isnan(real) ? where(program, equal(program, x, x), x, values)
                          : where(program, equal(program, x, real), values, x);
}

Tensor array_feature_extractor(Node& node, Program& program) {
  expect_least_rank("its input", node.input(0), 1);
  const Tensor x = node.input(0).rank() == 1 ? feature_rows(node) : node.input(0);
  const int last = x.rank() - 1;
  // Converters take columns apart one at a time, which a view does for nothing.
  if (const auto column = node.number_if_known(1);
      column && *column >= 0 && *column < static_cast<double>(x.dim(last)))
    return x.slice(last, static_cast<std::int64_t>(*column), static_cast<std::int64_t>(*column) + 1);
  return gather(program, x, node.input(1).flatten(), last);
}

Tensor feature_vectorizer(Node& node, Program& program) {
  const auto widths = node.get<Shape>("inputdimensions");
  std::vector<Tensor> parts = node.all_inputs();
  if (widths.size() != parts.size() || std::ranges::min(widths) < 0)
    fail("its inputdimensions, {}, do not suit {} inputs", widths, parts.size());
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const Tensor rows = as_rows(as_type(program, parts[i], DType::float32), parts[i].rank() > 1 ? 1 : 0);
    const std::int64_t kept = std::min(widths[i], rows.dim(1));
    parts[i] = pad_axis(rows.slice(1, 0, kept), 1, 0, widths[i] - kept);
  }
  return concat(parts, 1);
}

/// Refuses keys that are strings for an input of numbers, and the reverse.
void expect_like_input(Node& node, bool keys_are_text) {
  if (keys_are_text != node.reads_text())
    fail("its keys are {}, but its input is not", keys_are_text ? "strings" : "numbers");
}

Tensor one_hot_encoder(Node& node, Program& program) {
  const Tensor categories = node.constant(get_vector(node, {"cats_int64s", "cats_strings"}));
  expect_like_input(node, find_vector(node, "cats_strings").has_value());
  const Tensor x = as_type(program, node.input(0), DType::int64);
  const Tensor matches = equal(program, x.reshape(splice(x.shape(), x.rank(), x.rank(), {1})), categories);
  if (!node.flag("zeros", true) && x.size() > 0) {
    const Tensor is_known = reduce(program, Reduction::max, matches, {x.rank()});
    graph::fail_if(program, logical_not(program, reduce(program, Reduction::min, is_known.flatten(), {0})),
                   "OneHotEncoder: a value is not among its categories");
  }
  return cast(program, matches, DType::float32);
}

/// For each element of `x`, the position of the first key that equals it, or else the number of keys.
Tensor search(Node& node, Program& program, const Tensor& x, const Array& keys) {
  const std::vector<long double> numbers = to_vector<long double>(keys);
  const std::int64_t absent = keys.size();
  const std::int64_t nan =
      std::ranges::find_if(numbers, [](long double key) { return std::isnan(key); }) - numbers.begin();
  std::map<long double, std::int64_t> sorted;
  for (std::int64_t i = 0; i < absent; ++i) {
    if (!std::isnan(numbers[i])) sorted.emplace(numbers[i], i);
  }
  // A binary search, in a list whose last key is repeated up to a power of two.
  std::vector<long double> padded;
  Shape positions;
  for (const auto& [key, position] : sorted) {
    padded.push_back(key);
    positions.push_back(position);
  }
  const auto size = static_cast<std::int64_t>(std::bit_ceil(padded.size()));
  padded.resize(size, sorted.empty() ? 0 : padded.back());
  positions.resize(size, sorted.empty() ? absent : positions.back());
  const Tensor list = node.constant(to_array(x.dtype(), {size}, padded));
  Tensor place = filled(node.graph(), DType::int64, x.shape(), 0);
  for (std::int64_t step = size / 2; step > 0; step /= 2) {
    const Tensor further = add(program, place, step);
    place = where(program, less_equal(program, gather(program, list, further), x), further, place);
  }
  const Tensor found = where(program, equal(program, gather(program, list, place), x),
                             gather(program, node.constant(Array::from({size}, positions)), place), absent);
  return nan == absent ? found : where(program, equal(program, x, x), found, nan);
}

/// Maps `keys` to `values`, and all else to the one element of `fallback`.
Tensor look_up(Node& node, Program& program, const Array& keys, const Array& values, const Array& fallback) {
  const Tensor& x = node.input(0);
  if (keys.size() != values.size() || fallback.size() != 1)
    fail("it has {} keys, {} values and {} defaults", keys.size(), values.size(), fallback.size());
  if (is_float(keys.dtype()) != is_float(x.dtype()))
    fail("its keys are {}, but its input is {}", keys.dtype(), x.dtype());
  const Tensor choices = concat(
      {node.constant(values), as_type(program, node.constant(fallback.reshape({1})), values.dtype())}, 0);

  // Strings and most categories are small integers, which can index a table. Both of its ends have the
  // default.
  constexpr std::int64_t kSpareEntries = 1 << 12;
  const Shape numbers = to_vector<std::int64_t>(keys);
  const auto [low, high] = std::ranges::minmax(numbers);
  if (is_float(keys.dtype()) || low < INT32_MIN || high > INT32_MAX ||
      high - low > 4 * keys.size() + kSpareEntries)
    return gather(program, choices, search(node, program, x, keys));
  Shape positions(high - low + 3, keys.size());
  for (std::int64_t i = keys.size() - 1; i >= 0; --i) positions[numbers[i] - low + 1] = i;
  const Tensor table =
      gather(program, choices, node.constant(Array::from({std::ssize(positions)}, positions)));
  return gather(program, table,
                sub(program, clamp(program, as_type(program, x, DType::int64), low - 1, high + 1), low - 1));
}

/// The default for values of `dtype`. All are read, since converters also write those that do not apply.
Array default_value(Node& node, DType dtype, bool is_text) {
  const std::optional<Array> tensor = find_vector(node, "default_tensor");
  const Array text = find_vector(node, "default_string")
                         .value_or(Array::from<std::int64_t>({}, {formats::onnx::kUnusedString}));
  const Array real = Array::from<float>({}, {node.real("default_float", -0.0F)});
  const Array integer = Array::from<std::int64_t>({}, {node.integer("default_int64", -1)});
  if (tensor || is_text) return tensor.value_or(text);
  return is_float(dtype) ? real : integer;
}

Tensor label_encoder(Node& node, Program& program) {
  const Array keys = get_vector(node, {"keys_int64s", "keys_floats", "keys_strings", "keys_tensor"});
  const Array values =
      get_vector(node, {"values_int64s", "values_floats", "values_strings", "values_tensor"});
  expect_like_input(node, node.is_text("keys_strings") || node.is_text("keys_tensor"));
  return look_up(
      node, program, keys, values,
      default_value(node, values.dtype(), node.is_text("values_strings") || node.is_text("values_tensor")));
}

Tensor category_mapper(Node& node, Program& program) {
  const Array strings = get_vector(node, "cats_strings");
  const Array integers = get_vector(node, "cats_int64s");
  const Array fallback = default_value(node, DType::int64, !node.reads_text());
  return node.reads_text() ? look_up(node, program, strings, integers, fallback)
                           : look_up(node, program, integers, strings, fallback);
}

/// The maps stay a matrix, and the model's Port has their keys.
Tensor zip_map(Node& node, Program& program) {
  const Tensor x = feature_rows(node);
  const std::int64_t keys = class_labels(node).size();
  if (keys != x.dim(1)) fail("it has {} labels for {} columns", keys, x.dim(1));
  return as_type(program, x, DType::float32);
}

}  // namespace

Operators preprocessing_operators() {
  return {
      {"ai.onnx.ml.ArrayFeatureExtractor", array_feature_extractor},
      {"ai.onnx.ml.Binarizer", binarizer},
      {"ai.onnx.ml.CategoryMapper", category_mapper},
      {"ai.onnx.ml.FeatureVectorizer", feature_vectorizer},
      {"ai.onnx.ml.Imputer", imputer},
      {"ai.onnx.ml.LabelEncoder", label_encoder},
      {"ai.onnx.ml.Normalizer", normalizer},
      {"ai.onnx.ml.OneHotEncoder", one_hot_encoder},
      {"ai.onnx.ml.Scaler", scaler},
      {"ai.onnx.ml.ZipMap", zip_map},
  };
}

}  // namespace plait::nn::onnx
