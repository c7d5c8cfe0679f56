// Belief propagation. Tasks take whole cases of a batch, or parts of a case that is large.
#include "backends/cpu/inference.hpp"
#include "backends/cpu/message_values.hpp"

namespace plait::cpu {
namespace {

constexpr std::int32_t kBlock = MessageGraph::kBlock;
/// The rough cost of one number in a message or belief.
constexpr double kCyclesPerMessage = 3;

Blocks blocks_of(const MessageGraph& graph, std::int64_t parts, std::int64_t part) {
  const Range range = part_of(std::ssize(graph.blocks), parts, part);
  return std::span(graph.blocks).subspan(range.begin, range.size());
}

/// The size of `Sending::scratch`.
template <class T>
std::size_t sending_bytes(const MessageGraph& graph, std::int32_t lanes) {
  return graph.most_states * (kSendingVectors * sizeof(T) * lanes + 2 * sizeof(double));
}

template <class T>
void lower_pack(const ir::Instr& instr, const ops::PackUnaries& op, PlanBuilder& builder) {
  const std::shared_ptr<const MessageGraph>& graph = op.graph();
  const Cases<T> unaries(builder, instr.operand(0));
  const Cases<T> packed(builder, instr.result());
  const double cycles = kCyclesPerMessage * graph->belief_size;
  const std::int64_t parts = task_count(builder, cycles, std::ssize(graph->blocks));
  const auto work = [=](const Frame& frame, std::int64_t index, std::int64_t part) {
    ops::pack_unaries(
        *graph, blocks_of(*graph, parts, part), unaries.at(frame, index), dtype_of<T>(),
        [into = packed.at(frame, index)](std::int32_t at, double log) { into[at] = static_cast<T>(log); });
  };
  add_batch_step(builder, {.kernel = op.name()}, instr.result().shape()[0], parts, cycles, work);
}

template <class T>
void lower_send(const ir::Instr& instr, const ops::SendMessages& op, PlanBuilder& builder) {
  const std::shared_ptr<const MessageGraph>& graph = op.graph();
  const auto layers = std::ssize(graph->layer_ends);
  const SendKernels<T> kernels = pick<T>(send_kernels(op.semiring(), op.domain()));
  const bool is_odds = op.domain() == ops::Domain::odds;
  const DerivedRuns sources(builder, *graph, "sources", graph->sources, is_odds ? kBlock : kernels.lanes);
  const PackedValues packed = derive_values(builder, *graph, op.semiring(), dtype_of<T>(), kernels.lanes);
  carry_over(builder, instr.operand(0), instr.result(0));
  if (layers > 1) carry_over(builder, instr.operand(1), instr.result(1));
  const Cases<T> messages(builder, instr.result(0));
  const Cases<T> beliefs(builder, layers > 1 ? instr.result(1) : instr.operand(1));
  const Cases<bool> active(builder, instr.operand(2));

  const auto most_belief = static_cast<T>(std::exp(ops::OddsRange(*graph, dtype_of<T>()).belief));
  const double cycles = kCyclesPerMessage * graph->message_size;
  const std::int64_t parts =
      task_count(builder, cycles / static_cast<double>(std::max<std::int64_t>(layers, 1)),
                 std::ssize(graph->values) / kBlock);
  // A case that is not shared among threads needs no barrier between its layers.
  const std::int64_t layers_per_step = parts == 1 ? layers : 1;
  for (std::int64_t layer = 0; layer < layers; layer += layers_per_step) {
    const Range groups{layer == 0 ? 0 : graph->layer_ends[layer - 1],
                       graph->layer_ends[layer + layers_per_step - 1]};
    const double share = static_cast<double>(layers_per_step) / static_cast<double>(layers);
    const auto work = [=, damping = static_cast<T>(op.damping()),
                       last_layer = layers > 1 ? graph->layer_ends[layers - 2] : 0](
                          const Frame& frame, std::int64_t index, std::int64_t part) {
      if (!*active.at(frame, index)) return;
      for (std::int64_t number = groups.begin; number < groups.end; ++number) {
        const MessageGraph::Group& group = graph->groups[number];
        // The parts take turns at the Groups that are too small to divide.
        const Range factors = part_of(group.count, parts,
                                      group.count > kBlock * parts ? part : (part + number) % parts, kBlock);
        if (factors.size() == 0) continue;
        kernels.send({graph.get(), &group, sources.in(frame), frame.at<std::int64_t>(packed.places),
                      frame.at<T>(packed.values), messages.at(frame, index), beliefs.at(frame, index),
                      number < last_layer, damping, most_belief, frame.local<T>()},
                     static_cast<std::int32_t>(factors.begin), static_cast<std::int32_t>(factors.end));
      }
    };
    add_batch_step(builder,
                   {.kernel = is_odds ? "send odds" : "send messages",
                    .local_bytes = sending_bytes<T>(*graph, kernels.lanes),
                    .share = share},
                   instr.result(0).shape()[0], parts, cycles * share, work);
  }
}

/// A kernel sends all the messages of a vector of factors, so those that a turn does not send are put back
/// from `saved`.
template <class T>
void take_turn(const ops::SweepTree& op, std::int64_t turn, const SendKernels<T>& kernels, Sending<T> job,
               T* saved) {
  const std::int32_t factor = op.branch_at(turn).factor;
  const std::int32_t lane = factor % kernels.lanes;
  job.group = &job.graph->groups[op.parent_at(turn).group];
  const auto for_each_row = [&](const auto& visit) {
    for (T* old = saved; const MessageGraph::Slot& slot : job.graph->slots_of(*job.group)) {
      for (std::int32_t row = 0; row < slot.rows(); ++row, old += kernels.lanes)
        visit(slot, row * kBlock, job.messages + slot.message(factor - lane) + row * kBlock, old);
    }
  };
  for_each_row([&](const auto& /*slot*/, std::int32_t /*offset*/, const T* messages, T* old) {
    std::copy_n(messages, kernels.lanes, old);
  });
  kernels.send(job, factor - lane, factor + 1);
  for_each_row([&](const MessageGraph::Slot& slot, std::int32_t offset, T* messages, T* old) {
    if (op.sends_to(turn, slot)) {
      old[lane] = messages[lane];
      job.beliefs[job.graph->sources[slot.sources + factor] + offset] += messages[lane];
    }
    std::copy_n(old, kernels.lanes, messages);
  });
}

template <class T>
void lower_tree(const ir::Instr& instr, const ops::SweepTree& op, PlanBuilder& builder) {
  // A run can be interrupted only between steps.
  constexpr std::int64_t kTurnsPerStep = 1 << 16;
  const std::shared_ptr<const MessageGraph>& graph = op.graph();
  const SendKernels<T> kernels = pick<T>(send_kernels(op.semiring(), ops::Domain::logs));
  const DerivedRuns sources(builder, *graph, "sources", graph->sources, kernels.lanes);
  const PackedValues packed = derive_values(builder, *graph, op.semiring(), dtype_of<T>(), kernels.lanes);
  carry_over(builder, instr.operand(0), instr.result(1));
  const Cases<T> messages(builder, instr.result(0));
  const Cases<T> beliefs(builder, instr.result(1));
  const std::int64_t saved_size = std::int64_t{graph->most_states} * kernels.lanes;

  const std::int64_t steps = op.turn_count() / kTurnsPerStep + 1;
  const double share = 1 / static_cast<double>(steps);
  for (std::int64_t step = 0; step < steps; ++step) {
    const auto work = [=, &op, owner = instr.as<ir::Eval>()->op(),
                       turns = part_of(op.turn_count(), steps, step)](const Frame& frame, std::int64_t index,
                                                                      std::int64_t /*part*/) {
      if (step == 0) std::fill_n(messages.at(frame, index), graph->message_size, 0);
      const Sending<T> job{graph.get(),
                           nullptr,
                           sources.in(frame),
                           frame.at<std::int64_t>(packed.places),
                           frame.at<T>(packed.values),
                           messages.at(frame, index),
                           beliefs.at(frame, index),
                           false,
                           0,
                           0,
                           frame.local<T>() + saved_size};
      for (std::int64_t turn = turns.begin; turn < turns.end; ++turn)
        take_turn(op, turn, kernels, job, frame.local<T>());
    };
    add_batch_step(builder,
                   {.kernel = op.name(),
                    .local_bytes = saved_size * sizeof(T) + sending_bytes<T>(*graph, kernels.lanes),
                    .share = share},
                   instr.result(0).shape()[0], 1,
                   kCyclesPerMessage * kernels.lanes * graph->message_size * share, work);
  }
}

template <class T>
void lower_update(const ir::Instr& instr, const ops::UpdateBeliefs& op, PlanBuilder& builder) {
  const std::shared_ptr<const MessageGraph>& graph = op.graph();
  const BeliefKernels<T> kernels = pick<T>(belief_kernels());
  const bool is_odds = op.domain() == ops::Domain::odds;
  const DerivedRuns edges(builder, *graph, "edges", graph->edges, is_odds ? kBlock : kernels.lanes);
  carry_over(builder, instr.operand(2), instr.result(0));
  carry_over(builder, instr.operand(3), instr.result(1));
  const Cases<T> unaries(builder, instr.operand(0));
  const Cases<T> messages(builder, instr.operand(1));
  const Cases<T> beliefs(builder, instr.result(0));
  const Cases<double> change(builder, instr.result(1));
  const Cases<bool> active(builder, instr.operand(4));

  const std::int64_t cases = instr.result(0).shape()[0];
  const double cycles = graph->message_size + kCyclesPerMessage * graph->belief_size;
  const std::int64_t parts = task_count(builder, cycles, std::ssize(graph->blocks));
  const Address partial =
      parts > 1 ? builder.scratch(cases * parts * sizeof(double)) : builder.place(instr.result(1)).origin();
  const ops::OddsRange range(*graph, dtype_of<T>());
  const auto work = [=, update = is_odds ? kernels.update_odds : kernels.update_logs,
                     measures = op.measures(), most_message = static_cast<T>(std::exp(range.message)),
                     most_belief = static_cast<T>(std::exp(range.belief))](
                        const Frame& frame, std::int64_t index, std::int64_t part) {
    if (!*active.at(frame, index)) return;
    frame.at<double>(partial)[index * parts + part] =
        update({edges.in(frame), unaries.at(frame, index), messages.at(frame, index),
                beliefs.at(frame, index), measures, most_message, most_belief, frame.local<T>()},
               blocks_of(*graph, parts, part));
  };
  add_batch_step(builder,
                 {.kernel = is_odds ? "update odds" : "update beliefs",
                  .local_bytes = 3 * sizeof(T) * graph->most_states * kernels.lanes},
                 cases, parts, cycles, work);
  if (parts == 1) return;
  add_batch_step(builder, {.kernel = "largest change", .share = 0}, cases, 1, 0,
                 [=](const Frame& frame, std::int64_t index, std::int64_t /*part*/) {
                   const double* own = frame.at<double>(partial) + index * parts;
                   if (*active.at(frame, index))
                     *change.at(frame, index) = *std::max_element(own, own + parts);
                 });
}

template <class T>
void lower_change(const ir::Instr& instr, const ops::ChangeDomain& op, PlanBuilder& builder) {
  const BeliefKernels<T> kernels = pick<T>(belief_kernels());
  carry_over(builder, instr.operand(0), instr.result());
  const Cases<T> values(builder, instr.result());
  const Cases<bool> active(builder, instr.operand(1));
  const std::int64_t size = instr.result().shape()[1];
  const double cycles = kCyclesPerMessage * static_cast<double>(size);
  const std::int64_t parts = task_count(builder, cycles, size / kBlock);
  add_batch_step(builder, {.kernel = op.name()}, instr.result().shape()[0], parts, cycles,
                 [=, change = op.into() == ops::Domain::odds ? kernels.to_odds : kernels.to_logs](
                     const Frame& frame, std::int64_t index, std::int64_t part) {
                   const Range range = part_of(size, parts, part, kBlock);
                   if (*active.at(frame, index)) change(values.at(frame, index) + range.begin, range.size());
                 });
}

template <class T>
void lower_probabilities(const ir::Instr& instr, const ops::Marginals& op, PlanBuilder& builder) {
  const std::shared_ptr<const MessageGraph>& graph = op.graph();
  const BeliefKernels<T> kernels = pick<T>(belief_kernels());
  const Cases<T> beliefs(builder, instr.operand(0));
  const Cases<bool> active(builder, instr.operand(1));
  const Cases<T> marginals(builder, instr.result());
  const std::int64_t size = instr.result().shape()[1];
  const double cycles = kCyclesPerMessage * static_cast<double>(size);
  const std::int64_t parts = task_count(builder, cycles, std::ssize(graph->blocks));
  add_batch_step(
      builder, {.kernel = op.name(), .local_bytes = sizeof(T) * graph->most_states * kernels.lanes},
      instr.result().shape()[0], parts, cycles,
      [=](const Frame& frame, std::int64_t index, std::int64_t part) {
        if (*active.at(frame, index)) {
          return kernels.marginals(*graph, blocks_of(*graph, parts, part), beliefs.at(frame, index),
                                   marginals.at(frame, index), frame.local<T>());
        }
        const Range range = part_of(size, parts, part);
        std::fill_n(marginals.at(frame, index) + range.begin, range.size(), 0);
      });
}

}  // namespace

void lower_pack_unaries(const ir::Instr& instr, const ops::PackUnaries& op, PlanBuilder& builder) {
  ops::visit_wide_float(instr.result().dtype(), [&]<class T>() { lower_pack<T>(instr, op, builder); });
}

void lower_send_messages(const ir::Instr& instr, const ops::SendMessages& op, PlanBuilder& builder) {
  ops::visit_wide_float(instr.result().dtype(), [&]<class T>() { lower_send<T>(instr, op, builder); });
}

void lower_sweep_tree(const ir::Instr& instr, const ops::SweepTree& op, PlanBuilder& builder) {
  ops::visit_wide_float(instr.result(0).dtype(), [&]<class T>() { lower_tree<T>(instr, op, builder); });
}

void lower_update_beliefs(const ir::Instr& instr, const ops::UpdateBeliefs& op, PlanBuilder& builder) {
  ops::visit_wide_float(instr.result().dtype(), [&]<class T>() { lower_update<T>(instr, op, builder); });
}

void lower_change_domain(const ir::Instr& instr, const ops::ChangeDomain& op, PlanBuilder& builder) {
  ops::visit_wide_float(instr.result().dtype(), [&]<class T>() { lower_change<T>(instr, op, builder); });
}

void lower_marginals(const ir::Instr& instr, const ops::Marginals& op, PlanBuilder& builder) {
  ops::visit_wide_float(instr.result().dtype(),
                        [&]<class T>() { lower_probabilities<T>(instr, op, builder); });
}

}  // namespace plait::cpu
