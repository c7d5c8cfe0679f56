// Self-contained pages, with no script. They are for people: their form may change.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "plait/bp.hpp"
#include "plait/nn.hpp"
#include "plait/profile.hpp"
#include "plait/sparse.hpp"

namespace plait {

/// What a page may show that its subject does not record.
struct PageOptions {
  std::string title{};  ///< The default names the kind of subject.
  /// Names and values to list beside the page's own.
  std::vector<std::pair<std::string, std::string>> facts{};

  // The rest is for the page of a solve or an inference.
  std::optional<double> seconds{};  ///< The time that it took.
  double tolerance = 0;             ///< If positive, a line marks it on the convergence curve.

  // The rest is for an inference alone.
  bp::Method method = bp::Method::automatic;  ///< `Solver::method`, which tells the exact methods apart.
  std::vector<double>
      changes{};  ///< The convergence curve: the change that `bp::Progress` got in each iteration.
  std::optional<std::vector<std::int64_t>> variables{};  ///< The variables to list. The default is all.
};

/// A network's graph before and after fusion, its steps against the roofline, and its arena. This runs the
/// network on `inputs` and measures the device's peaks, which takes about a second.
PLAIT_API std::string to_html(const nn::Model& model, const NamedArrays& inputs,
                              const PageOptions& options = {});

/// A matrix's pattern, bandwidth, row lengths, norms and format.
PLAIT_API std::string to_html(const sparse::Matrix& matrix, const PageOptions& options = {});
/// The same, after each attempt of a solve and its convergence curve.
PLAIT_API std::string to_html(const sparse::Matrix& matrix, const sparse::Solution& solution,
                              const PageOptions& options = {});

/// A factor graph's structure, and the cost of exact marginals.
PLAIT_API std::string to_html(const bp::FactorGraph& graph, const PageOptions& options = {});
/// The same, after the status and the answer of an inference.
PLAIT_API std::string to_html(const bp::FactorGraph& graph, const bp::Result& result,
                              const PageOptions& options = {});

/// Each step's time, in a table and against the roofline.
PLAIT_API std::string to_html(const std::vector<StepProfile>& steps, const Peaks& peaks,
                              const PageOptions& options = {});

/// The balance of work and memory over the tiles.
PLAIT_API std::string to_html(const TileProfile& profile);

}  // namespace plait
