// Where the elements of any view really lie, through every concat and reshape.
#pragma once

#include <optional>
#include <vector>

#include "graph/state.hpp"

namespace plait::graph {

/// Evenly spaced elements of a Source that is not deferred.
struct Run {
  Source* source;
  std::int64_t offset;
  std::int64_t stride;
  std::int64_t count;

  bool is_contiguous() const { return stride == 1 || count == 1; }
  /// A description such as `elements [0, 4) of the variable "x"`, for messages.
  std::string describe() const;

  /// Calls `visit(begin, end)` on ranges that between them cover it, in its order.
  template <class Visit>
  void for_each_range(const Visit& visit) const {
    if (is_contiguous()) return visit(offset, offset + count);
    for (std::int64_t i = 0; i < count; ++i) visit(offset + i * stride, offset + i * stride + 1);
  }
};

/// The runs of elements [begin, end) of the view, in row-major order.
std::vector<Run> runs_of(const View& view, std::int64_t begin, std::int64_t end);
inline std::vector<Run> runs_of(const View& view) { return runs_of(view, 0, view.layout.size()); }

/// The same runs, but it gives up if there are more than `most`, or if they take long to find.
std::optional<std::vector<Run>> few_runs_of(const View& view, std::size_t most);

/// The runs of all its elements, in the order that makes the runs longest.
std::vector<Run> runs_in_any_order(const View& view);

/// Refuses a run that lies in a constant or an input, and otherwise notes that its Source may change.
void check_writable(const Run& run);
/// The same for a whole view. It also refuses a view that has an element twice.
void check_writable(const View& view);

}  // namespace plait::graph
