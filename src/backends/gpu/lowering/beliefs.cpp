// Lowers the ops that turn unaries into beliefs, and beliefs into marginals, log Z and assignments.
#include <fmt/format.h>

#include <numeric>

#include "backends/gpu/lowering/inference.hpp"
#include "ops/assignments.hpp"

namespace plait::gpu {
namespace {

Kernel answer_kernel(std::string name, DType dtype, ops::Semiring semiring, bool improves = false) {
  return MessageTables::kernel("answers.cl", std::move(name), dtype)
      .define("SUMS", semiring == ops::Semiring::sum ? 1 : 0)
      .define("IMPROVES", improves ? 1 : 0)
      .define("MOST_PASSES", ops::kMostPassesOfMoves)
      .define("PENALTY_OF_ZERO", fmt::format("({:e})", ops::penalty_of_zero(DType::float64)));
}

/// Returns a kernel of kernels/answers.cl, with the arguments that `add_terms` and `decode_levels` share.
Kernel answer_kernel(const ops::MessageOp& op, std::string name, ops::Semiring semiring, Rows& rows,
                     Lowering& gpu, bool improves = false) {
  const MessageTables tables(op, gpu);
  Kernel kernel = answer_kernel(std::move(name), rows.dtype(), semiring, improves);
  kernel.pass("unaries", rows.read(0))
      .pass("messages", rows.read(1))
      .pass("beliefs", rows.read(2))
      .pass("active", rows.read(3))
      .pass("edges", tables.list("edges", op.graph()->edges))
      .pass("message_size", op.graph()->message_size);
  tables.pass_variables(kernel);
  tables.pass_priors(kernel);
  tables.pass_factors(kernel);
  return kernel;
}

/// Adds the steps that compute the Bethe estimate of log Z, or the score of the `decided` assignment.
void add_sum_of_terms(const ops::MessageOp& op, const std::optional<Placed>& decided, const Placed& sums,
                      Rows& rows, Lowering& gpu) {
  const ops::MessageGraph& graph = *op.graph();
  const CaseTeams teams(rows.cases(), std::max(std::ssize(graph.variables), std::ssize(graph.values)));
  const Placed partials = rows.scratch(DType::float64, teams.parts);
  Kernel kernel =
      answer_kernel(op, "add_terms", decided ? ops::Semiring::max : ops::Semiring::sum, rows, gpu);
  kernel.define("RESIDENT_GROUPS", 2)
      .pass("decided", decided ? Pointer(decided->origin()) : Pointer())
      .pass("partials", partials)
      .pass("places", std::ssize(graph.variables))
      .pass("padded_factors", std::ssize(graph.values))
      .pass("group_count", std::ssize(graph.groups));
  gpu.add(decided ? "score" : op.name(), teams.launch(kernel), decided ? 0 : 1);
  gpu.add("add parts", teams.combine(partials, rows.read(3), sums, graph.constant), 0);
}

/// Returns a level for each variable's place: the first at which all earlier variables that share a factor
/// with it have been decided.
std::vector<std::int32_t> decoding_levels(const ops::MessageGraph& graph) {
  constexpr std::int32_t kBlock = ops::MessageGraph::kBlock;
  std::vector<std::int32_t> levels(graph.variables.size());
  std::vector<std::int32_t> free_from(graph.values.size());  // for each factor
  std::vector<std::int32_t> factors;
  for (const std::int32_t place : graph.order) {
    const ops::MessageGraph::VariableBlock& block = graph.blocks[place / kBlock];
    factors.clear();
    for (std::int32_t i = 0; i < block.degree; ++i) {
      const std::int32_t edge = graph.edges[block.edges + i * kBlock + place % kBlock];
      if (edge < kBlock) continue;
      const ops::MessageGraph::Slot& slot = graph.slot_of(edge);
      factors.push_back(graph.groups[slot.group].values + slot.factor_of(edge));
      levels[place] = std::max(levels[place], free_from[factors.back()]);
    }
    for (const std::int32_t factor : factors) free_from[factor] = levels[place] + 1;
  }
  return levels;
}

}  // namespace

void add_inference(const ops::PackUnaries& op, Rows& rows, Lowering& gpu) {
  const MessageTables tables(op, gpu);
  const auto places = std::ssize(op.graph()->variables);
  Kernel kernel = MessageTables::kernel("beliefs.cl", "pack_unaries", rows.dtype());
  kernel.pass("unaries", rows.read(0))
      .pass("packed", rows.write(0))
      .pass("cases", rows.cases())
      .pass("places", places);
  tables.pass_variables(kernel);
  tables.pass_priors(kernel);
  gpu.add(op.name(), kernel.launch_over(rows.cases() * places));
}

void add_inference(const ops::UpdateBeliefs& op, Rows& rows, Lowering& gpu) {
  const ops::MessageGraph& graph = *op.graph();
  const MessageTables tables(op, gpu);
  const ops::OddsRange range(graph, rows.dtype());
  const CaseTeams teams(rows.cases(), std::ssize(graph.variables));
  const bool is_odds = op.domain() == ops::Domain::odds;
  const bool keeps_old = op.measures() && graph.belief_size > std::ssize(graph.variables);

  const Placed active = rows.read(4);
  const Placed beliefs = rows.update(2, 0);
  const Placed change = rows.update(3, 1);
  const Placed partials = teams.parts > 1 ? rows.scratch(DType::float64, teams.parts) : change;
  Kernel kernel = MessageTables::kernel("beliefs.cl", "update_beliefs", rows.dtype());
  kernel.define("AS_ODDS", is_odds ? 1 : 0)
      .define("RESIDENT_GROUPS", 3)
      .pass("unaries", rows.read(0))
      .pass("messages", rows.read(1))
      .pass("beliefs", beliefs)
      .pass("totals", keeps_old ? rows.scratch(rows.dtype(), graph.belief_size) : beliefs)
      .pass("active", active)
      .pass("partials", partials)
      .pass("blocks", tables.list("blocks", graph.blocks))
      .pass("edges", tables.list("edges", graph.edges))
      .pass("edge_runs", tables.runs("edges", graph.edges))
      .pass("places", std::ssize(graph.variables))
      .pass("message_size", graph.message_size)
      .pass("belief_size", graph.belief_size)
      .pass("measures", op.measures() ? 1 : 0)
      .pass_real("most_message_odds", std::exp(range.message), rows.dtype())
      .pass_real("most_odds", std::exp(range.belief), rows.dtype());
  gpu.add(is_odds ? "update odds" : "update beliefs", teams.launch(kernel));
  if (teams.parts > 1) gpu.add("largest change", teams.combine(partials, active, change), 0);
}

void add_inference(const ops::ChangeDomain& op, Rows& rows, Lowering& gpu) {
  const Placed values = rows.update(0, 0);
  gpu.add(op.name(), MessageTables::kernel("beliefs.cl", "change_domain", rows.dtype())
                         .pass("values", values)
                         .pass("active", rows.read(1))
                         .pass("cases", rows.cases())
                         .pass("size", values.layout.shape[1])
                         .pass("to_odds", op.into() == ops::Domain::odds ? 1 : 0)
                         .launch_over(values.layout.size()));
}

void add_inference(const ops::Marginals& op, Rows& rows, Lowering& gpu) {
  const auto places = std::ssize(op.graph()->variables);
  Kernel kernel = MessageTables::kernel("beliefs.cl", "find_marginals", rows.dtype());
  kernel.pass("beliefs", rows.read(0))
      .pass("active", rows.read(1))
      .pass("marginals", rows.write(0))
      .pass("cases", rows.cases())
      .pass("places", places);
  MessageTables(op, gpu).pass_variables(kernel);
  gpu.add(op.name(), kernel.launch_over(rows.cases() * places));
}

void add_inference(const ops::BetheLogZ& op, Rows& rows, Lowering& gpu) {
  add_sum_of_terms(op, {}, rows.write(0), rows, gpu);
}

void add_inference(const ops::DecodeAssignment& op, Rows& rows, Lowering& gpu) {
  const ops::MessageGraph& graph = *op.graph();
  const std::vector<std::int32_t> levels = decoding_levels(graph);
  std::vector<std::int32_t> order = graph.order;
  std::ranges::sort(order, {}, [&](std::int32_t place) { return std::pair(levels[place], place); });
  std::vector<std::int64_t> widths(order.empty() ? 0 : levels[order.back()] + 1);
  for (const std::int32_t place : order) ++widths[levels[place]];
  std::vector<std::int32_t> starts(widths.size() + 1);
  std::partial_sum(widths.begin(), widths.end(), starts.begin() + 1);

  const Placed decided = rows.scratch(DType::int32, graph.belief_size);
  gpu.add("undecide",
          answer_kernel("undecide", DType::float64, ops::Semiring::max)
              .pass("decided", decided)
              .pass("count", decided.layout.size())
              .launch_over(decided.layout.size()),
          0);
  const Placed assignment = rows.write(0);
  const Placed totals = rows.scratch(DType::float64, 2 * std::int64_t{graph.belief_size});
  const Pointer places = gpu.table(order);
  const Pointer level_starts = gpu.table(starts);
  const auto kernel_that = [&](bool improves) {
    return answer_kernel(op, "decode_levels", ops::Semiring::max, rows, gpu, improves)
        .define("RESIDENT_GROUPS", 3)
        .pass("assignment", assignment)
        .pass("decided", decided)
        .pass("scratch", totals)
        .pass("order", places)
        .pass("level_starts", level_starts)
        .pass("variables", MessageTables(op, gpu).list("variables", graph.variables))
        .pass("slot_count", std::ssize(graph.slots))
        .pass("variable_count", graph.factors->variable_count());
  };
  const auto launch = [&](Kernel kernel, const Stages& levels_and_groups) {
    const auto [first, end, groups] = levels_and_groups;
    return kernel.pass("parts", groups)
        .pass("first_level", first)
        .pass("end_level", end)
        .launch(rows.cases() * groups);
  };
  const Kernel deciding = kernel_that(false);
  for (const auto [first, end, groups] : launches_of(widths)) {
    gpu.add(op.name(), launch(deciding, {first, end, groups}),
            static_cast<double>(starts[end] - starts[first]) / starts.back());
  }
  if (op.improves()) gpu.add("improve", launch(kernel_that(true), {0, std::ssize(widths), 1}), 0);
  add_sum_of_terms(op, decided, rows.write(1), rows, gpu);
}

}  // namespace plait::gpu
