// From a picture to the tensor that a network takes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/pictures/picture.hpp"
#include "plait/nn.hpp"

namespace plait::cli {

/// A sample becomes (pixel * scale - mean) / deviation, where white is a pixel of 255.
struct PictureOptions {
  std::optional<double> scale;
  /// Empty for the default, one number, or one for each channel in the order that the network takes them.
  std::vector<double> mean{};
  std::vector<double> deviation{};
  bool bgr = false;

  bool normalizes() const { return scale || !mean.empty() || !deviation.empty(); }
  bool is_given() const { return normalizes() || bgr; }
  /// These, or if none is given what `model` most likely takes: for a Caffe network, BGR from 0 to 255.
  PictureOptions or_usual_for(const nn::Model& model) const;
};

struct PictureInput {
  Array array;
  std::string description;  ///< Of the picture and all that was done to it.
};

/// Gives `picture` the size, channels, layout and type that `port` declares.
PictureInput fit_picture(const formats::Picture& picture, const nn::Port& port, const PictureOptions& options,
                         std::size_t max_memory);

}  // namespace plait::cli
