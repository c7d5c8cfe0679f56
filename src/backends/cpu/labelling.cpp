// TRW-S. A pass is a step for each stage of the graph, whose tiles are the tasks. Each tile keeps sums of its
// own, so the threads change no bit.
#include "kernels/labelling.hpp"

#include "backends/cpu/inference.hpp"

namespace plait::cpu {
namespace {

/// The rough cost of a pass, for each number in the messages.
constexpr double kCyclesPerLabel = 1;

/// What only ChooseLabels has.
struct Choosing {
  Cases<std::int32_t> labels;
  Cases<double> temperature;
};

/// The steps of ReweightMessages or of ChooseLabels.
class LabellingPasses {
 public:
  /// Does the work of the nodes [begin, end).
  using Work = std::function<LabellingSums(const Labelling& job, std::int32_t begin, std::int32_t end)>;

  LabellingPasses(const ir::Instr& instr, const ops::LabellingOp& op, const ir::Object& messages,
                  PlanBuilder& builder)
      : graph_(op.graph()),
        cases_(messages.shape()[0]),
        unaries_(builder.place(instr.operand(0)).origin()),
        values_(builder.place(instr.operand(1)).origin()),
        messages_(builder.place(messages).origin()),
        active_(builder, instr.operand(3)),
        sums_(builder.scratch(cases_ * tile_count() * sizeof(LabellingSums))) {}

  void add_pass(PlanBuilder& builder, const std::string& name, double share, bool is_forward,
                const std::optional<Choosing>& choosing, const Work& work) const {
    const std::size_t width = size_of(graph_->dtype);
    const auto run_tile = [=, self = *this](const Frame& frame, std::int64_t index, std::int64_t tile) {
      const ops::PairGraph& graph = *self.graph_;
      self.sums_of(frame, index)[tile] =
          work({&graph, frame.at(self.unaries_) + index * graph.unary_size * width, frame.at(self.values_),
                frame.at(self.messages_) + index * graph.message_size * width,
                choosing ? choosing->labels.at(frame, index) : nullptr,
                choosing ? *choosing->temperature.at(frame, index) : 0, frame.local()},
               graph.tiles[tile], graph.tiles[tile + 1]);
    };
    // One thread takes all the tiles of a case in one step, as a batch does that has a case for each thread.
    const bool is_shared = cases_ < builder.threads();
    const std::vector<std::int32_t> whole = {0, static_cast<std::int32_t>(tile_count())};
    const std::vector<std::int32_t>& stages = is_shared ? graph_->stages : whole;
    for (std::size_t i = 0; i + 1 < stages.size(); ++i) {
      const std::size_t stage = is_forward ? i : stages.size() - 2 - i;
      const Range tiles{stages[stage], stages[stage + 1]};
      const double part = static_cast<double>(graph_->tiles[tiles.end] - graph_->tiles[tiles.begin]) /
                          std::max(graph_->node_count(), 1);
      add_batch_step(builder,
                     {.kernel = name,
                      .local_bytes = Labelling::kScratchRows * graph_->most_width * width,
                      .share = share * part},
                     cases_, is_shared ? tiles.size() : 1, kCyclesPerLabel * graph_->message_size * part,
                     [=, active = active_](const Frame& frame, std::int64_t index, std::int64_t task) {
                       if (!*active.at(frame, index)) return;
                       if (is_shared) return run_tile(frame, index, tiles.begin + task);
                       for (std::int64_t k = 0; k < tiles.end; ++k)
                         run_tile(frame, index, is_forward ? k : tiles.end - 1 - k);
                     });
    }
  }

  /// Adds up the tiles' sums. A case that is not active has the logarithm `idle`.
  void add_totals(PlanBuilder& builder, const Cases<double>& logs, const std::optional<Cases<double>>& moves,
                  double idle) const {
    add_batch_step(builder, {.kernel = "add tiles", .share = 0}, cases_, 1, 0,
                   [=, self = *this](const Frame& frame, std::int64_t index, std::int64_t /*part*/) {
                     const ops::RoundingUp rounding;
                     const bool is_active = *self.active_.at(frame, index);
                     LabellingSums total{is_active ? 0 : idle};
                     for (const LabellingSums& sums :
                          std::span(self.sums_of(frame, index), is_active ? self.tile_count() : 0))
                       total = {total.log + sums.log, total.moves + sums.moves};
                     *logs.at(frame, index) = total.log;
                     if (moves) *moves->at(frame, index) = total.moves;
                   });
  }

 private:
  std::int64_t tile_count() const { return std::ssize(graph_->tiles) - 1; }
  LabellingSums* sums_of(const Frame& frame, std::int64_t index) const {
    return frame.at<LabellingSums>(sums_) + index * tile_count();
  }

  std::shared_ptr<const ops::PairGraph> graph_;
  std::int64_t cases_;
  Address unaries_;
  Address values_;
  Address messages_;
  Cases<bool> active_;
  Address sums_;
};

}  // namespace

void lower_reweight_messages(const ir::Instr& instr, const ops::ReweightMessages& op, PlanBuilder& builder) {
  carry_over(builder, instr.operand(2), instr.result(0));
  const LabellingPasses passes(instr, op, instr.result(0), builder);
  for (const bool is_forward : {true, false}) {
    passes.add_pass(builder, op.name(), 0.5, is_forward, std::nullopt,
                    [is_forward, send = labelling_kernels(*op.graph()).send](
                        const Labelling& job, std::int32_t begin, std::int32_t end) {
                      const ops::RoundingUp rounding;
                      return send(job, begin, end, is_forward);
                    });
  }
  passes.add_totals(builder, {builder, instr.result(1)}, std::nullopt, -kImpossible);
}

void lower_choose_labels(const ir::Instr& instr, const ops::ChooseLabels& op, PlanBuilder& builder) {
  carry_over(builder, instr.operand(4), instr.result(0));
  const LabellingPasses passes(instr, op, instr.operand(2), builder);
  passes.add_pass(builder, op.name(), 1, true,
                  Choosing{{builder, instr.result(0)}, {builder, instr.operand(5)}},
                  [takes_messages = op.given() == ops::ChooseLabels::Given::messages,
                   choose = labelling_kernels(*op.graph()).choose](const Labelling& job, std::int32_t begin,
                                                                   std::int32_t end) {
                    return choose(job, begin, end, takes_messages);
                  });
  passes.add_totals(builder, {builder, instr.result(1)}, Cases<double>(builder, instr.result(2)),
                    kImpossible);
}

}  // namespace plait::cpu
