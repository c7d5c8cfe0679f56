// From a picture to the tensor that a network takes.
#pragma once

#include "formats/pictures/picture.hpp"
#include "plait/nn.hpp"

namespace plait::nn {

/// Gives `picture` the size, channels, layout and type that `port` declares.
InputFile fit_picture(const formats::Picture& picture, Port port, PictureOptions options,
                      std::size_t max_memory);

}  // namespace plait::nn
