// Chains and forests of pairs. A work-group takes each case, but for long runs of edges, which many share.
#include <cmath>

#include "backends/gpu/lowering/inference.hpp"

namespace plait::gpu {
namespace {

using Answer = ops::ForwardBackward::Answer;
using EdgeRun = ops::PairForest::Run;

// kernels/forward_backward.cl reads it as it is.
static_assert(sizeof(EdgeRun) == 56);

/// Bridging a chain multiplies its work by its states, and their square must fit in a group's memory.
constexpr std::int64_t kMostBridged = 32;

/// Runs of edges that one launch sweeps.
struct Leg {
  std::int64_t first_run;
  std::int64_t end_run;
  std::int64_t parts = 1;
  /// If not zero, the one run is the bridges over so many segments of the run before it.
  std::int64_t segments = 0;
};

/// A forest's edges, as launches take them.
struct Route {
  Route(const ops::PairForest& forest, std::int64_t cases, const Lowering& gpu) {
    // A run gets launches of its own only if it is a good share of the forest, so that they are few.
    const std::int64_t least = std::max<std::int64_t>(kGroupSize, forest.variable_count / 64);
    for (const EdgeRun& run : forest.edges) {
      const bool is_bridged =
          run.count >= least && is_chain(run) && run.child_states <= kMostBridged &&
          (cases * run.child_states <= gpu.groups_to_fill() || run.count > kMostDepthForEachCase * cases);
      if (is_bridged) {
        add_chain(run);
      } else {
        add(run, run.count >= least && is_parallel(run)
                     ? divide_up(gpu.groups_to_fill(), std::max<std::int64_t>(cases, 1))
                     : 1);
      }
    }
  }

  static bool is_chain(const EdgeRun& run) {
    return run.step.child == run.step.parent && run.first.parent == run.first.child + run.step.child;
  }

  /// Whether no two edges share a variable.
  static bool is_parallel(const EdgeRun& run) {
    if (run.step.parent == 0) return false;
    for (std::int64_t i = 0; i < run.count; ++i) {
      const auto [turn, rest] = std::lldiv(run.at(i).child - run.first.parent, run.step.parent);
      if (rest == 0 && turn >= 0 && turn < run.count) return false;
    }
    return true;
  }

  void add(const EdgeRun& run, std::int64_t parts, std::int64_t segments = 0) {
    const bool joins =
        parts == 1 && segments == 0 && !legs.empty() && legs.back().parts == 1 && legs.back().segments == 0;
    if (!joins) legs.push_back({std::ssize(runs), 0, parts, segments});
    runs.push_back(run);
    legs.back().end_run = std::ssize(runs);
    depth += divide_up(run.count, parts);
  }

  void add_chain(EdgeRun run) {
    const auto length = static_cast<std::int32_t>(std::sqrt(run.count));
    const std::int32_t states = run.child_states;
    const std::int32_t leap = length * run.step.child;
    const std::int64_t segments = run.count / length;
    runs.emplace_back(run).count = segments * length;
    add({{0, run.first.child, run.first.child + leap},
         {states * states, leap, leap},
         segments,
         states,
         states,
         states,
         1},
        1, segments);
    run.first = run.at(segments * length);
    run.count -= segments * length;
    add(run, 1);
  }

  std::vector<EdgeRun> runs;
  std::vector<Leg> legs;
  /// The edges that a group takes one after another.
  std::int64_t depth = 0;
};

class ForestSweeper {
 public:
  ForestSweeper(const ops::ForwardBackward& op, Rows& rows, Lowering& gpu)
      : op_(&op),
        forest_(op.forest().get()),
        rows_(&rows),
        gpu_(&gpu),
        route_(*forest_, rows.cases(), gpu),
        runs_(gpu.table(route_.runs)),
        tables_(rows.read(0).origin()),
        totals_(rows.write(0)),
        beliefs_(rows.write(1)),
        answer_(op.answer() == Answer::none ? totals_ : rows.write(2)),
        row_parts_(CaseTeams(rows.cases(), std::max<std::int64_t>(forest_->variable_count, 1)).parts) {
    std::int64_t offset_count = row_parts_;
    std::int64_t most_parts = 1;
    for (const Leg& leg : route_.legs) {
      offset_count += leg.parts + leg.segments;
      most_parts = std::max({most_parts, leg.parts, leg.segments});
    }
    offsets_ = rows.scratch(DType::float64, offset_count);
    latest_ = rows.scratch(DType::float64, most_parts * forest_->pitch).origin();
  }

  void add_steps() {
    add(over_variables("begin_rows").pass("unaries", rows_->read(1)), row_parts_);
    next_offset_ = row_parts_;
    if (!forest_->priors.empty()) add(over_list("add_priors", forest_->priors), 1);
    std::vector<Bridges> bridges;
    bridges.reserve(route_.legs.size());
    for (const Leg& leg : route_.legs) bridges.push_back(sweep_up(leg));
    add(over_list("close_roots", forest_->roots)
            .pass("constants", gpu_->table(forest_->constants))
            .pass("constant_count", std::ssize(forest_->constants))
            .pass("totals", totals_)
            .pass("states", answer_),
        1);
    if (op_->answer() == Answer::none) return;
    for (std::size_t leg = bridges.size(); leg-- > 0;) sweep_down(route_.legs[leg], bridges[leg]);
    add(over_variables("end_rows").pass("totals", totals_).pass("marginals", answer_).pass("states", answer_),
        row_parts_);
  }

 private:
  /// The tables of a Leg, and the entries of its segments.
  struct Bridges {
    Pointer tables;
    std::int64_t table_pitch = 0;
    Pointer entries{};
  };

  Kernel kernel(const char* name, std::int64_t first_run = 0, std::int64_t end_run = 0) const {
    Kernel kernel("forward_backward.cl", name);
    for (const char* parameter :
         {"GLOBAL const f64* tables", "GLOBAL const Run* runs", "GLOBAL f64* rows", "GLOBAL f64* offsets",
          "idx parts", "idx first_run", "idx end_run", "idx first_offset", "idx offset_count",
          "idx variable_count", "idx pitch", "idx scratch_size"})
      kernel.declare(parameter);
    return kernel.define("ANSWER", static_cast<std::int64_t>(op_->answer()))
        .define("MOST_BRIDGED", kMostBridged)
        .pass("tables", tables_)
        .pass("runs", runs_)
        .pass("rows", beliefs_)
        .pass("offsets", offsets_)
        .pass("first_run", first_run)
        .pass("end_run", end_run)
        .pass("first_offset", next_offset_)
        .pass("offset_count", offsets_.layout.shape[1])
        .pass("variable_count", forest_->variable_count)
        .pass("pitch", forest_->pitch)
        .pass("scratch_size", op_->scratch_size());
  }

  Kernel over_list(const char* name, const std::vector<EdgeRun>& runs) const {
    return kernel(name, 0, std::ssize(runs)).pass("runs", gpu_->table(runs));
  }

  Kernel over_variables(const char* name) const {
    std::vector<std::array<std::int32_t, 3>> runs;
    for (std::int32_t first = 0, first_state = 0; const auto [count, states] : forest_->variables) {
      runs.push_back({first, first_state, states});
      first += count;
      first_state += count * states;
    }
    return kernel(name)
        .pass("variables", gpu_->table(runs))
        .pass("variable_runs", std::ssize(runs))
        .pass("state_count", forest_->state_count);
  }

  Kernel over_leg(const char* name, const Leg& leg, const Bridges& bridges) const {
    return kernel(name, leg.first_run, leg.end_run)
        .pass("tables", bridges.tables)
        .pass("table_pitch", bridges.table_pitch);
  }

  /// `lanes` is how many work-items a group can use.
  void add(Kernel each, std::int64_t parts, std::int64_t lanes = kGroupSize, double share = 0) const {
    constexpr int kWarp = 32;
    const int size = lanes <= kWarp ? kWarp : kGroupSize;
    each.define("RESIDENT_GROUPS", 2 * kGroupSize / size).pass("parts", parts);
    gpu_->add(op_->name(), each.launch(rows_->cases() * parts, size), share);
  }

  Bridges sweep_up(const Leg& leg) {
    const EdgeRun& run = route_.runs[leg.first_run];
    Bridges bridges{tables_};
    if (leg.segments > 0) {
      bridges.table_pitch = leg.segments * run.step.table;
      bridges.tables = rows_->scratch(DType::float64, bridges.table_pitch).origin();
      add(kernel("bridge_segments", leg.first_run - 1).pass("bridges", bridges.tables), leg.segments,
          run.step.table / 2);
      next_offset_ += leg.segments;
    }
    add(over_leg("sweep_up", leg, bridges).pass("latest", latest_), leg.parts, forest_->pitch,
        1 / static_cast<double>(route_.legs.size()));
    next_offset_ += leg.parts;
    if (leg.segments > 0 && op_->answer() != Answer::none) {
      const std::int64_t pitch = forest_->pitch;
      const Shape shape{rows_->cases(), leg.segments, pitch};
      const Placed entries = gpu_->scratch(DType::float64, Layout::row_major(shape));
      const Layout ends{shape,
                        {op_->scratch_size(), run.step.child * pitch, 1},
                        beliefs_.layout.offset + run.first.child * pitch};
      if (op_->answer() == Answer::marginals) add_copy(*gpu_, beliefs_.with(ends), entries);
      bridges.entries = entries.origin();
    }
    return bridges;
  }

  void sweep_down(const Leg& leg, const Bridges& bridges) const {
    add(over_leg("sweep_down", leg, bridges).pass("states", answer_), leg.parts, forest_->pitch);
    if (leg.segments == 0) return;
    add(kernel("fill_segments", leg.first_run - 1)
            .pass("entries", bridges.entries)
            .pass("latest", latest_)
            .pass("states", answer_),
        leg.segments, forest_->pitch);
  }

  const ops::ForwardBackward* op_;
  const ops::PairForest* forest_;
  Rows* rows_;
  Lowering* gpu_;
  Route route_;
  Pointer runs_;
  Pointer tables_;
  Placed totals_;
  Placed beliefs_;
  Placed answer_;
  std::int64_t row_parts_;
  Placed offsets_{};
  Pointer latest_;
  std::int64_t next_offset_ = 0;
};

}  // namespace

bool suits_device(const ops::ForwardBackward& op, std::int64_t cases, const Lowering& gpu) {
  return Route(*op.forest(), cases, gpu).depth <= kMostDepthForEachCase * cases;
}

void add_inference(const ops::ForwardBackward& op, Rows& rows, Lowering& gpu) {
  ForestSweeper(op, rows, gpu).add_steps();
}

}  // namespace plait::gpu
