// A pass over the frames in fixed point, and one in float32 over those that it leaves. Frames take unequal
// times, so each task claims them as it goes.
#include "backends/cpu/ldpc/decode.hpp"

#include "kernels/ldpc.hpp"

namespace plait::cpu {
namespace {

using ops::Decode;
using ops::TannerGraph;

VectorLayer in_vectors(const TannerGraph& graph, const TannerGraph::Layer& layer, std::int32_t lanes) {
  // Copying a run takes about as long as copying this many posteriors one by one.
  constexpr std::int64_t kShortestMeanRun = 5;
  VectorLayer vectors{.pitch = static_cast<std::int32_t>(round_up(layer.checks, lanes))};
  const auto for_each_vector = [&](const auto& visit) {
    for (std::int32_t k = 0; k < layer.degree; ++k) {
      for (std::int32_t i = 0; i < layer.checks; i += lanes) {
        visit(graph.edges.data() + layer.first_edge + std::int64_t{k} * layer.checks + i,
              std::min(lanes, layer.checks - i), staging_start(graph) + k * vectors.pitch + i);
      }
    }
  };
  for_each_vector([&](const std::int32_t* bits, std::int32_t count, std::int32_t place) {
    if (vectors.is_scattered) return;
    for (std::int32_t i = 0; i < count; ++i) {
      if (i == 0 || bits[i] != bits[i - 1] + 1) vectors.runs.push_back({bits[i], place + i, 0});
      ++vectors.runs.back().length;
    }
    const bool is_whole = vectors.runs.back().length == lanes;
    if (is_whole) vectors.runs.pop_back();
    vectors.places.push_back(is_whole ? bits[0] : place);
    vectors.is_scattered =
        std::ssize(vectors.runs) * kShortestMeanRun > std::int64_t{layer.checks} * layer.degree;
  });
  if (vectors.is_scattered) {
    vectors = {.pitch = vectors.pitch, .is_scattered = true};
    for_each_vector(
        [&](const std::int32_t*, std::int32_t, std::int32_t place) { vectors.places.push_back(place); });
  }
  return vectors;
}

/// Where a batch lies, and what its passes share.
struct Batch {
  struct Counters {
    std::array<std::atomic<std::int64_t>, 2> next{};  // for each pass
    std::atomic<std::int64_t> deferred{0};
  };

  std::shared_ptr<const ir::Op> owner;
  const Decode* op;
  std::vector<Placed> operands{};
  std::vector<Placed> results{};
  Address counters{};

  std::int64_t frames() const { return operands[0].layout.shape[0]; }

  DecodeJob job_in(const Frame& frame) const {
    const auto rows = [&]<class T>(Rows<T>& into, const Placed& tensor) {
      into = {frame.at<T>(tensor.origin()), tensor.layout.strides[0]};
    };
    DecodeJob job{.op = op, .frames = frames()};
    if (operands[0].dtype == DType::float32) {
      rows(job.singles, operands[0]);
    } else {
      rows(job.doubles, operands[0]);
    }
    if (operands.size() > 1) rows(job.syndromes, operands[1]);
    rows(job.bits, results[Decode::kBits]);
    job.satisfied = frame.at<bool>(results[Decode::kSatisfied].origin());
    job.iterations = frame.at<std::int64_t>(results[Decode::kIterations].origin());
    if (op->settings().gives_posteriors) rows(job.posteriors, results[Decode::kPosteriors]);
    job.deferred = &frame.at<Counters>(counters)->deferred;
    return job;
  }

  void refuse(const Frame& frame) const {
    std::vector<ir::HostView> views;
    views.reserve(operands.size());
    for (const Placed& operand : operands)
      views.push_back({operand.dtype, frame.at(operand.base), &operand.layout});
    Decode::check_values(views);
  }
};

/// Chooses how a kernel goes about some frames. No choice changes a result.
class Strategy {
 public:
  struct Choice {
    LdpcKernel::Function function;
    std::int64_t tasks;
    std::int64_t grain;
  };

  Strategy(const TannerGraph& graph, const LdpcKernel& kernel, int threads)
      : kernel_(kernel), threads_(threads) {
    // All in cycles for an iteration. Past the L2 cache, a vector must be fetched and written back.
    constexpr double kCachedEdges = 1 << 14;
    constexpr double kUncachedVector = 4;
    constexpr double kUnalignedVector = 1.5;
    constexpr double kMovingEdge = 2;
    constexpr double kMovingRun = 8;
    constexpr double kStartingLayer = 80;
    const auto edges = static_cast<double>(graph.edges.size());
    all_lanes_ = edges * (kernel.cycles + (edges > kCachedEdges ? kUncachedVector : 0));
    for (const TannerGraph::Layer& layer : graph.layers) {
      const VectorLayer& vectors =
          layers_.emplace_back(in_vectors(graph, layer, static_cast<std::int32_t>(kernel.lanes)));
      one_frame_ += kStartingLayer +
                    static_cast<double>(vectors.places.size()) * (kernel.cycles + kUnalignedVector) +
                    static_cast<double>(vectors.runs.size()) * kMovingRun +
                    (vectors.is_scattered ? kMovingEdge * layer.checks * layer.degree : 0);
    }
  }

  const LdpcKernel& kernel() const { return kernel_; }
  std::span<const VectorLayer> layers() const { return layers_; }

  Choice choose(std::int64_t frames) const {
    constexpr double kIterations = 4;
    // Lanes idle while the slowest frames finish, for about as long as it takes to decode one in each.
    const std::int64_t groups = ceil_div(frames, kernel_.lanes);
    const double shared =
        std::max(1.0, static_cast<double>(frames) / threads_ / static_cast<double>(kernel_.lanes));
    const double together = all_lanes_ * (shared + (frames > 1 ? 0.5 : 0));
    const double alone = one_frame_ * static_cast<double>(ceil_div(frames, threads_));
    const auto tasks_for = [&](double cycles, std::int64_t most) {
      return task_count(threads_, kIterations * cycles * static_cast<double>(most),
                        std::min<std::int64_t>(most, threads_));
    };
    if (alone <= together) return {kernel_.across_checks, tasks_for(one_frame_, frames), 1};
    return {kernel_.across_frames, tasks_for(all_lanes_, groups), kernel_.lanes};
  }

 private:
  LdpcKernel kernel_;
  int threads_;
  std::vector<VectorLayer> layers_;
  double all_lanes_ = 0;
  double one_frame_ = 0;
};

/// A task's memory, which the passes take in turn.
struct TaskMemory {
  Address first{};
  std::size_t bytes = 0;
  std::int64_t tasks = 0;
};

struct Pass {
  const char* name;
  std::shared_ptr<const Strategy> strategy;
  bool takes_deferred;
};

/// A pass over deferred frames may choose anything that suits fewer frames than the batch has.
void make_room(const Batch& batch, const Pass& pass, TaskMemory& memory) {
  const Strategy::Choice choice = pass.strategy->choose(batch.frames());
  for (const LdpcKernel::Function function : {choice.function, pass.strategy->kernel().across_checks}) {
    ops::Carver measured;
    function({.op = batch.op}, measured);
    memory.bytes = std::max(memory.bytes, align(measured.bytes()));
    if (!pass.takes_deferred) break;
  }
  memory.tasks = std::max(memory.tasks, choice.tasks);
}

void add_pass(const std::shared_ptr<const Batch>& batch, const Pass& pass, const TaskMemory& memory,
              PlanBuilder& builder) {
  const Strategy::Choice for_all = pass.strategy->choose(batch->frames());
  const auto choose = [=](const Frame& frame) {
    if (!pass.takes_deferred) return for_all;
    const std::int64_t frames = frame.at<Batch::Counters>(batch->counters)->deferred;
    Strategy::Choice choice =
        for_all.function == pass.strategy->kernel().across_checks ? for_all : pass.strategy->choose(frames);
    choice.tasks = std::min({choice.tasks, memory.tasks, frames});
    return choice;
  };
  const auto run = [=](const Frame& frame, std::int64_t task) {
    const Strategy::Choice choice = choose(frame);
    DecodeJob job = batch->job_in(frame);
    job.next = &frame.at<Batch::Counters>(batch->counters)->next[pass.takes_deferred ? 1 : 0];
    job.layers = pass.strategy->layers();
    job.grain = choice.grain;
    ops::Carver own(frame.at(memory.first) + task * memory.bytes);
    try {
      choice.function(job, own);
    } catch (const BadFrame&) {
      *job.next = job.frames;
      batch->refuse(frame);
    } catch (...) {
      *job.next = job.frames;  // so that the other tasks end too
      throw;
    }
  };
  builder.add({.kernel = pass.name,
               .tasks = for_all.tasks,
               .run = run,
               .share = pass.takes_deferred ? 0.0 : 1.0,
               .count_tasks = [=](const Frame& frame) { return choose(frame).tasks; }});
}

}  // namespace

bool lower_decode(const ir::Instr& instr, PlanBuilder& builder) {
  const auto* op = ops::op_of<Decode>(instr);
  if (op == nullptr || instr.operand(0).shape()[0] == 0) return false;
  const auto batch = std::make_shared<Batch>(Batch{instr.as<ir::Eval>()->op(), op});
  for (const ir::Object* operand : instr.operands()) {
    const Layout& layout = operand->layout();
    batch->operands.push_back(stage_operand(builder, builder.place(*operand),
                                            is_contiguous(layout, 1) || layout.size() == 0,
                                            Layout::row_major(layout.shape)));
  }
  for (const ir::Object* result : instr.results()) {
    const Layout dense = Layout::row_major(result->shape());
    batch->results.push_back(
        is_row_major(result->layout())
            ? builder.place(*result)
            : Placed{builder.scratch(dense.size() * size_of(result->dtype())), result->dtype(), dense});
  }
  batch->counters = builder.scratch(sizeof(Batch::Counters));
  builder.add(
      {.kernel = "reset decoder",
       .run = [counters = batch->counters](
                  const Frame& frame, std::int64_t /*task*/) { new (frame.at(counters)) Batch::Counters; },
       .share = 0});

  const LdpcKernels kernels = ldpc_kernels();
  std::vector<Pass> passes;
  const auto add = [&](const char* name, const LdpcKernel& kernel) {
    passes.push_back(
        {name, std::make_shared<Strategy>(*op->graph(), kernel, builder.threads()), !passes.empty()});
  };
  if (op->fixed_point()) add("min-sum int16", kernels.fixed_min_sum);
  if (op->settings().is_min_sum) {
    add("min-sum float32", kernels.min_sum);
  } else {
    add("sum-product", kernels.sum_product);
  }
  TaskMemory memory;
  for (const Pass& pass : passes) make_room(*batch, pass, memory);
  memory.first = builder.scratch(memory.tasks * memory.bytes);
  for (const Pass& pass : passes) add_pass(batch, pass, memory, builder);

  for (std::size_t i = 0; i < batch->results.size(); ++i) {
    if (!is_row_major(instr.result(i).layout()))
      add_copy(builder, batch->results[i], builder.place(instr.result(i)), 0);
  }
  return true;
}

}  // namespace plait::cpu
