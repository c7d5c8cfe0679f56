// The kinds of file that the commands work on, and programs for matrices and factor graphs.
#pragma once

#include "cli/commands.hpp"
#include "plait/bp.hpp"
#include "plait/sparse.hpp"

namespace plait::cli {

enum class Subject : std::uint8_t { network, matrix, factor_graph };

/// What the file of `inspect` or `bench` holds. Refuses a network's options for anything else.
Subject subject_of(const NetworkCommand& command);

/// A float64 vector of ones.
Array ones(std::int64_t length, bool is_complex);

// These return an Engine with all its arrays bound, for a plan or a profile.
Engine compile_product(const sparse::Matrix& matrix, const Options& options);
Engine compile_inference(const bp::FactorGraph& factors, const bp::Settings& settings,
                         const Options& options);

}  // namespace plait::cli
