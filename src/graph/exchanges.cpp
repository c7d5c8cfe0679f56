#include "graph/exchanges.hpp"

#include <cmath>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "base/shape.hpp"
#include "graph/front_end.hpp"
#include "graph/placed_variable.hpp"
#include "ops/indexing.hpp"

namespace plait::graph {
namespace {

/// The messages of a Halo, for elements of one size.
class Courier {
 public:
  Courier(Ranks& ranks, const Halo& halo, std::size_t width, bool is_back)
      : ranks_(&ranks),
        width_(width),
        arrived_((is_back ? halo.wanted().size() : halo.ghost_count()) * width) {
    std::vector<std::int64_t> next = halo.arrival_starts();
    std::size_t sent = 0;
    for (int rank = 0; rank < ranks.size(); ++rank) {
      if (const std::size_t count = next[rank + 1] - next[rank]; count > 0)
        incoming_.push_back({rank, next[rank] * width, count * width});
      if (const std::size_t bytes = halo.wanted_counts()[rank] * width; bytes > 0)
        outgoing_.push_back({rank, std::exchange(sent, sent + bytes), bytes});
    }
    if (is_back) std::swap(incoming_, outgoing_);
    if (std::ranges::is_sorted(halo.owners())) return;
    for (const std::int32_t owner : halo.owners()) places_.push_back(next[owner]++);
  }

  /// `wanted` must stay as it is until the end.
  void begin(const Array& wanted) {
    for (const auto [rank, first, bytes] : incoming_)
      ranks_->transport().receive({arrived_.data() + first, bytes}, rank);
    for (const auto [rank, first, bytes] : outgoing_)
      ranks_->transport().send({static_cast<const std::byte*>(wanted.data()) + first, bytes}, rank);
    ranks_->traffic.messages += std::ssize(outgoing_);
    ranks_->traffic.bytes += static_cast<std::int64_t>(wanted.size_bytes());
  }

  void end(const Array& ghosts) {
    ranks_->transport().wait();
    auto* into = static_cast<std::byte*>(ghosts.mutable_data());
    if (places_.empty()) std::ranges::copy(arrived_, into);
    for (const std::int64_t place : places_) into = std::copy_n(&arrived_[place * width_], width_, into);
  }

 private:
  struct Message {
    int rank;
    std::size_t first;
    std::size_t bytes;
  };

  Ranks* ranks_;
  std::size_t width_;
  std::vector<Message> incoming_;
  std::vector<Message> outgoing_;
  std::vector<std::byte> arrived_;
  std::vector<std::int64_t> places_;  // where each ghost is in `arrived_`; empty if they come in order
};

Tensor wanted_by_others(Graph& graph, const Halo& halo) {
  const std::vector<std::int64_t> wanted(halo.wanted().begin(), halo.wanted().end());
  return graph.constant(Array::from({std::ssize(wanted)}, wanted));
}

}  // namespace

// Each operand is sent by itself, since joining them would keep their sums out of one sweep.
std::vector<Tensor> Exchanges::all_reduce(Graph& graph, Program& program, Combine combine,
                                          const std::vector<Tensor>& own) {
  const DType dtype = own.front().dtype();
  std::int64_t size = 0;
  for (const Tensor& operand : own) {
    const std::string name = fmt::format("all-reduce: add {} {}", operand.size(), dtype);
    send(program, operand, name);
    streams_[name] = [this](const Array& values) {
      for (std::int64_t i = 0; i < values.size(); ++i)
        operands_.push_back(load_as<double>(values.dtype(), values.data(), i));
    };
    size += operand.size();
  }

  const std::string name =
      fmt::format("all-reduce: {} of {} {}", combine == Combine::sum ? "sum" : "max", size, dtype);
  const Tensor all = placed_variable(graph, dtype, {size});
  receive(program, name, all);
  streams_[name] = [this, combine](const Array& results) {
    for (double& value : operands_) value = combine == Combine::max && std::isnan(value) ? HUGE_VAL : value;
    ranks_->all_reduce_in_run(operands_, combine);
    visit_dtype(results.dtype(), [&]<class T>() {
      for (std::int64_t i = 0; i < results.size(); ++i)
        store(results.mutable_data(), i, convert<T>(operands_[i]));
    });
    operands_.clear();
  };

  std::vector<Tensor> results;
  for (std::int64_t first = 0; const Tensor& operand : own) {
    results.push_back(all.slice(0, first, first + operand.size()).reshape(operand.shape()));
    first += operand.size();
  }
  return results;
}

Tensor Exchanges::exchange(Graph& graph, Program& program, const Halo& halo, bool is_back, const Tensor& rows,
                           const std::function<void()>& meanwhile) {
  if (std::ranges::count(halos_, &halo) == 0) halos_.push_back(&halo);
  const Shape row = splice(rows.shape(), 0, 1, {});
  const std::string name =
      fmt::format("halo {} of {} {}{}: ", std::ranges::find(halos_, &halo) - halos_.begin(), rows.dtype(),
                  row, is_back ? ", back" : "");
  const std::string begin = name + "begin";
  const std::string end = name + "end";
  if (!streams_.contains(begin)) {
    const auto courier =
        std::make_shared<Courier>(*ranks_, halo, element_count(row) * size_of(rows.dtype()), is_back);
    streams_[begin] = [courier](const Array& wanted) { courier->begin(wanted); };
    streams_[end] = [courier](const Array& ghosts) { courier->end(ghosts); };
  }
  send(program, rows, begin);
  if (meanwhile) meanwhile();
  const std::int64_t count = is_back ? std::ssize(halo.wanted()) : halo.ghost_count();
  Tensor arrived = placed_variable(graph, rows.dtype(), splice(row, 0, 0, {count}));
  receive(program, end, arrived);
  return arrived;
}

Tensor Exchanges::ghosts(Graph& graph, Program& program, const Halo& halo, const Tensor& own,
                         const std::function<void()>& meanwhile) {
  const Tensor rows =
      halo.wanted().empty() ? own.slice(0, 0, 0) : gather(program, own, wanted_by_others(graph, halo));
  return exchange(graph, program, halo, false, rows, meanwhile);
}

Tensor Exchanges::add_back(Graph& graph, Program& program, const Halo& halo, const Tensor& ghosts,
                           const Tensor& own) {
  const Tensor terms = exchange(graph, program, halo, true, ghosts, {});
  if (halo.wanted().empty()) return own;
  return apply(program, std::make_shared<ops::Scatter>(ops::Function::add),
               {own, wanted_by_others(graph, halo), terms});
}

void Exchanges::serve(Engine& engine, const std::function<void()>& run) {
  operands_.clear();
  for (const auto& [name, callback] : streams_) engine.connect(name, callback);
  ranks_->run(run);
}

}  // namespace plait::graph
