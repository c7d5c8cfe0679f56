#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace plait {

enum class Math : std::uint8_t {
  strict,   ///< Classical algorithms only.
  fast,     ///< Also Winograd, Strassen and flushed denormals; docs/networks.md gives the error bounds.
  reduced,  ///< Also 16-bit products with float32 weights, which are accurate to about 1e-4.
};

/// The state of a program after one compiler pass. It is a diagnostic, so its names and text may change.
struct PassReport {
  std::string name;  ///< "lower" for the program as it was built, before any pass.
  double seconds = 0;
  std::size_t instructions = 0;
  std::string ir;
};

/// How to compile a program.
struct Options {
  std::string device = "cpu";
  /// 0 takes every core that the affinity mask and the cgroup's quota allow.
  int threads = 0;
  /// The default is `fast` for imported networks and `strict` for everything else.
  std::optional<Math> math{};
  /// The most bytes for a compiled program, or for all the plans and callers of a model, matrix or solver.
  /// 0 takes the smaller of RAM and the cgroup's limit.
  std::size_t max_memory = 0;

  /// Diagnostics: passes to leave out, and a function to call after each one that runs.
  std::vector<std::string> skip_passes{};
  std::function<void(const PassReport&)> after_pass{};

  /// A callback for the compiler's warnings: that some work will run on the host, or will only approximate.
  std::function<void(const std::string& message)> warn{};
};

}  // namespace plait
