#include "bp/border.hpp"

#include "base/element.hpp"
#include "bp/inference.hpp"
#include "ops/indexing.hpp"

namespace plait::bp {
namespace {

using ops::MessageGraph;

/// Copies the part of `graph` that UpdateBeliefs needs for the blocks from `first` to `end`.
std::shared_ptr<const MessageGraph> some_blocks(const MessageGraph& graph, std::int64_t first,
                                                std::int64_t end) {
  const auto some = std::make_shared<MessageGraph>();
  some->factors = graph.factors;
  some->belief_size = graph.belief_size;
  some->message_size = graph.message_size;
  some->most_degree = graph.most_degree;
  some->most_states = graph.most_states;
  some->variables.assign(graph.variables.begin() + first * MessageGraph::kBlock,
                         graph.variables.begin() + end * MessageGraph::kBlock);
  for (MessageGraph::VariableBlock block : std::span(graph.blocks).subspan(first, end - first)) {
    const auto edges = graph.edges.begin() + std::exchange(block.edges, some->edges.size());
    some->edges.insert(some->edges.end(), edges, edges + std::int64_t{block.degree} * MessageGraph::kBlock);
    some->blocks.push_back(block);
  }
  return some;
}

Value pick(const Value& values, const std::vector<std::int64_t>& indices) {
  return indices.empty() ? values.flatten().head(0)
                         : gather(values.flatten(), indices_of(values.script(), indices));
}

/// Returns `vector`, with each of `terms` put at its index, or combined with what is there.
Value scattered(const Value& vector, const std::vector<std::int64_t>& indices, const Value& terms,
                std::optional<ops::Function> combine = {}) {
  if (indices.empty()) return vector;
  return apply<ops::Scatter>(
             {vector.reshape({-1, 1}), indices_of(vector.script(), indices), terms.reshape({-1, 1})},
             combine)[0]
      .flatten();
}

}  // namespace

BorderExchange::BorderExchange(const MessageGraph& graph, std::shared_ptr<const Border> border)
    : border_(std::move(border)), first_foreign_(graph.first_foreign) {
  constexpr std::int32_t kBlock = MessageGraph::kBlock;
  const std::vector<std::int32_t>& linked = border_->variables;
  std::vector<std::int32_t> first_rows(graph.factors->variable_count());
  std::vector<std::int32_t> arrivals(linked.size());  // where each link's message lies
  std::int64_t interior_blocks = std::ssize(graph.blocks);
  for (std::int32_t place = 0; place < std::ssize(graph.variables); ++place) {
    const std::int32_t variable = graph.variables[place];
    const auto links = std::ranges::equal_range(linked, variable);
    if (links.empty()) continue;
    interior_blocks = std::min<std::int64_t>(interior_blocks, place / kBlock);
    const MessageGraph::VariableBlock& block = graph.blocks[place / kBlock];
    const std::int32_t rows = MessageGraph::rows_of(block.states);
    first_rows[variable] = static_cast<std::int32_t>(rows_.beliefs.size());
    for (std::int32_t row = 0; row < rows; ++row) {
      rows_.beliefs.push_back(block.beliefs + row * kBlock + place % kBlock);
      rows_.variables.push_back(variable);
      rows_.states.push_back(block.states == 2 ? 1 : row);
      rows_.certainties.push_back(block.states == 2 ? -kImpossible : 0);
    }
    auto arrival = arrivals.begin() + (links.begin() - linked.begin());
    for (std::int32_t i = 0; i < block.degree; ++i) {
      const std::int32_t edge = graph.edges[block.edges + i * kBlock + place % kBlock];
      if (edge >= first_foreign_) *arrival++ = edge - first_foreign_;
      for (std::int32_t row = 0; row < rows && edge >= kBlock && edge < first_foreign_; ++row) {
        own_.messages.push_back(edge + row * kBlock);
        own_.rows.push_back(first_rows[variable] + row);
      }
    }
  }
  interior_ = some_blocks(graph, 0, interior_blocks);
  shared_ = some_blocks(graph, interior_blocks, std::ssize(graph.blocks));

  const std::vector<std::int32_t> far_rows = border_->links.fetch<std::int32_t>(first_rows);
  std::vector<std::int32_t> owners;
  std::vector<std::int32_t> positions;
  for (std::size_t link = 0; link < linked.size(); ++link) {
    for (std::int32_t row = 0; row < MessageGraph::rows_of(graph.factors->states(linked[link])); ++row) {
      owners.push_back(border_->links.owners()[link]);
      positions.push_back(far_rows[link] + row);
      foreign_.messages.push_back(arrivals[link] + row * kBlock);
      foreign_.rows.push_back(first_rows[linked[link]] + row);
    }
  }
  halo_ = Halo(ranks(), std::move(owners), positions);
}

Value BorderExchange::outgoing_messages(const Value& unaries, const Value& messages,
                                        ops::Domain domain) const {
  const Value own = pick(unaries, rows_.beliefs);
  return scattered(own, own_.rows, pick(messages, own_.messages),
                   domain == ops::Domain::odds ? ops::Function::mul : ops::Function::add);
}

Value BorderExchange::outgoing_states(const Value& assignment, DType dtype) const {
  Script& script = assignment.script();
  const Value is_chosen = pick(assignment, rows_.variables) == indices_of(script, rows_.states);
  return where(is_chosen, script.constant(to_array(dtype, is_chosen.shape(), rows_.certainties)),
               kImpossible);
}

Value BorderExchange::by_row(Script& script, const std::vector<std::int64_t>& numbers) const {
  Indices rows = rows_.variables;
  for (std::int64_t& row : rows) row = numbers[row];
  return indices_of(script, rows);
}

void BorderExchange::exchange(graph::Exchanges& exchanges, const Value& outgoing, const Value& messages,
                              const std::function<void()>& meanwhile) const {
  Script& script = outgoing.script();
  const Value arrived(script, exchanges.ghosts(script.graph(), script, halo_, outgoing, meanwhile));
  const Value foreign = messages.flatten().slice(0, first_foreign_, messages.size());
  if (arrived.size() > 0) foreign.assign(scattered(foreign, foreign_.messages, arrived));
}

Value BorderExchange::agrees(const Value& outgoing, const Value& messages) const {
  const Value theirs = pick(messages.flatten().slice(0, first_foreign_, messages.size()), foreign_.messages);
  return (theirs == pick(outgoing, foreign_.rows)).all({0}, true);
}

}  // namespace plait::bp
