// Layers that sum over each element's neighbours, whatever file they come from.
#pragma once

#include "ops/window.hpp"
#include "plait/plait.hpp"

namespace plait::nn {

/// Turns `averages` over the pixels of `x` alone into averages that count the padding of `slides` as zeros.
/// What a window reaches beyond that padding still does not count.
Tensor counting_padding(Graph& graph, Program& program, const Tensor& averages, const Tensor& x,
                        const ops::Window& slides);

/// x / (bias + alpha * mean_square) ^ beta.
Tensor damp(Program& program, const Tensor& x, const Tensor& mean_square, double alpha, double beta,
            double bias);

/// `x` damped by its squares in the `size` nearest channels, of which those past the ends are zero.
Tensor local_response_norm(Program& program, const Tensor& x, std::int64_t size, double alpha, double beta,
                           double bias);

}  // namespace plait::nn
