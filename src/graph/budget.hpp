// A few bytes of a model can ask an importer for a large table or a costly constant, before there is a plan
// whose memory could be checked.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "plait/plait.hpp"

namespace plait::graph {

/// While a Budget exists, the tables and constants that its thread makes are counted against
/// `Options::max_memory`.
class Budget {
 public:
  explicit Budget(std::size_t max_memory);
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget();

  /// Refuses `bytes` more, before they are allocated, if they would pass the limit.
  static void spend(double bytes);
  /// Refuses a Graph that could not be compiled within the limit. Unrolling can make a large Graph from a
  /// small file.
  static void check_size(const Graph& graph);

 private:
  void check(double more) const;

  std::size_t limit_;
  double spent_ = 0;
  Budget* outer_;
};

/// Refuses a table of `length` entries, which the host is about to make, if it is past the Budget, or with
/// none past the memory.
void check_table(std::int64_t length);

/// `known_value`, within the Budget.
std::optional<Array> work_out(const Tensor& tensor);

/// Like `work_out`, but also empty if the value takes so much work that a plan should compute it.
std::optional<Array> work_out_if_light(const Tensor& tensor);

}  // namespace plait::graph
