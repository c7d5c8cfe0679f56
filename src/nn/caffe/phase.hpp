#pragma once

#include <set>
#include <string>

#include "nn/caffe/layer.hpp"

namespace plait::nn::caffe {

/// The TEST phase, at the level and stages that a net's `state` gives.
class Phase {
 public:
  explicit Phase(const Fields& state);

  /// Whether the `include` or `exclude` rules of `layer` let it in.
  bool includes(const Fields& layer) const;

 private:
  bool meets(const Fields& rule) const;

  std::int64_t level_;
  std::set<std::string> stages_;
};

/// Whether `fields` say `phase: TRAIN`.
bool is_set_to_train(const Fields& fields);

}  // namespace plait::nn::caffe
