#include "graph/runs.hpp"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "base/fail.hpp"
#include "ops/movement.hpp"

namespace plait::graph {
namespace {

/// Row-major elements [begin, end) of a view.
struct Range {
  const View* view;
  std::int64_t begin;
  std::int64_t end;
};

/// Takes the longest run from the front of `range`. Its Source may be deferred.
Run take_run(Range& range) {
  const auto& [shape, strides, offset] = range.view->layout;
  Run run{range.view->source, offset, 1, 1};
  std::int64_t line = 1;  // the length of the innermost axes that act as one
  bool joined = true;
  std::int64_t position = range.begin;
  for (auto axis = std::ssize(shape) - 1; axis >= 0; position /= shape[axis--]) {
    run.offset += position % shape[axis] * strides[axis];
    if (shape[axis] == 1) continue;
    if (line == 1) run.stride = strides[axis];
    joined = joined && strides[axis] == run.stride * line;
    if (joined) line *= shape[axis];
  }
  run.count = std::min(range.end - range.begin, line - range.begin % line);
  range.begin += run.count;
  return run;
}

/// Takes the longest prefix of a deferred Source's run that lies consecutively in one of its operands.
Range take_range(Run& run) {
  const Source& source = *run.source;
  Range range{source.operands.data(), run.offset, run.offset + (run.stride == 1 ? run.count : 1)};
  if (source.op != nullptr) {
    const Shape& shape = source.type.shape;
    const int axis = dynamic_cast<const ops::Concat&>(*source.op).axis();
    const std::int64_t inner =
        std::reduce(shape.begin() + axis + 1, shape.end(), std::int64_t{1}, std::multiplies());
    const std::int64_t row = run.offset / (inner * shape[axis]);
    const std::int64_t within = run.offset % (inner * shape[axis]);
    const auto part = std::ranges::upper_bound(source.starts, within / inner) - 1;
    const std::int64_t part_size = (part[1] - part[0]) * inner;
    const std::int64_t begin = row * part_size + within - part[0] * inner;
    range = {&source.operands[part - source.starts.begin()], begin,
             std::min(begin + range.end - range.begin, (row + 1) * part_size)};
  }
  run.offset += (range.end - range.begin) * run.stride;
  run.count -= range.end - range.begin;
  return range;
}

void append_joining(std::vector<Run>& runs, const Run& run) {
  if (!runs.empty() && runs.back().source == run.source) {
    Run& last = runs.back();
    const std::int64_t stride = last.count == 1 ? run.offset - last.offset : last.stride;
    if (run.offset == last.offset + last.count * stride && (run.count == 1 || run.stride == stride)) {
      last.stride = stride;
      last.count += run.count;
      return;
    }
  }
  runs.push_back(run);
}

std::optional<std::vector<Run>> find_runs(const Range& all, std::size_t most_runs, std::size_t most_steps) {
  // This stack holds what is left of each view, and of the run taken from it. Concats nest too deeply for
  // recursion.
  std::vector<std::pair<Range, Run>> stack = {{all, {}}};
  std::vector<Run> runs;
  for (std::size_t step = 0; !stack.empty(); ++step) {
    if (runs.size() > most_runs || step == most_steps) return std::nullopt;
    auto& [range, pending] = stack.back();
    if (pending.count > 0) {
      stack.emplace_back(take_range(pending), Run{});
    } else if (range.begin == range.end) {
      stack.pop_back();
    } else if (const Run run = take_run(range); run.source->is_rearranged()) {
      pending = run;
    } else {
      append_joining(runs, run);
    }
  }
  return runs;
}

}  // namespace

std::string Run::describe() const {
  const std::int64_t last = offset + (count - 1) * stride;
  return fmt::format("elements [{}, {}) of {}", std::min(offset, last), std::max(offset, last) + 1,
                     source->describe());
}

std::vector<Run> runs_of(const View& view, std::int64_t begin, std::int64_t end) {
  return find_runs({&view, begin, end}, SIZE_MAX, SIZE_MAX).value();
}

std::optional<std::vector<Run>> few_runs_of(const View& view, std::size_t most) {
  constexpr std::size_t kMostSteps = 1 << 22;
  return find_runs({&view, 0, view.layout.size()}, most, kMostSteps);
}

std::vector<Run> runs_in_any_order(const View& view) {
  if (view.layout.rank() < 2) return runs_of(view);
  return runs_of({view.source, view.layout.permute(view.layout.order())});
}

void check_writable(const Run& run) {
  Source& source = *run.source;
  if (source.kind == Source::Kind::input || source.kind == Source::Kind::deferred || source.value)
    fail("cannot write to {}, which is read-only", run.describe());
  source.is_overwritten = true;
}

void check_writable(const View& view) {
  const std::vector<Run> runs = runs_in_any_order(view);
  for (const Run& run : runs) check_writable(run);

  // Plain strides repeat an element only by broadcasting.
  bool may_repeat = view.source->kind == Source::Kind::deferred;
  for (int axis = 0; axis < view.layout.rank(); ++axis)
    may_repeat |= view.layout.shape[axis] > 1 && view.layout.strides[axis] == 0;
  if (!may_repeat) return;

  std::vector<std::tuple<std::size_t, std::int64_t, std::int64_t, const Source*>> ranges;
  for (const Run& run : runs) {
    run.for_each_range([&](std::int64_t begin, std::int64_t end) {
      ranges.emplace_back(run.source->number, begin, end, run.source);
    });
  }
  std::ranges::sort(ranges);
  for (std::size_t i = 1; i < ranges.size(); ++i) {
    const auto [number, begin, end, source] = ranges[i];
    if (number == std::get<0>(ranges[i - 1]) && begin < std::get<2>(ranges[i - 1])) {
      fail("cannot write to a view that has element {} of {} twice", begin, source->describe());
    }
  }
}

}  // namespace plait::graph
