#include "cluster/communicator.hpp"

#include "base/fail.hpp"
#include "base/machine.hpp"
#include "base/shape.hpp"
#include "cluster/module.hpp"

namespace plait::cluster {

Communicator Communicator::world() { return Communicator(std::make_shared<State>(open_transport(nullptr))); }

Communicator Communicator::from_fortran(int handle) {
  return Communicator(std::make_shared<State>(open_transport(&handle)));
}

int Communicator::rank() const { return state_->rank(); }
int Communicator::size() const { return state_->size(); }
bool Communicator::is_in_step() const { return state_->is_in_step(); }

Traffic Communicator::traffic() const {
  const auto [reductions, messages, bytes] = state_->traffic;
  return {reductions, messages, bytes};
}

void Communicator::together(const std::function<void()>& work) const { state_->together(work); }

void Communicator::expect_same(std::string_view what, std::string_view text) const {
  together([&] { state_->expect_same(what, text); });
}

Array Communicator::gather(const Array& own) const {
  return cluster::together(*state_, [&] {
    if (own.shape().empty()) fail("a scalar cannot be gathered; give it the shape [1]");
    const Shape row = splice(own.shape(), 0, 1, {});
    state_->expect_same("rows to gather", fmt::format("{} {}", own.dtype(), row));
    const std::int64_t rows = state_->count(own.shape()[0]);
    Array all = Array::uninitialized(own.dtype(), splice(row, 0, 0, {rank() == 0 ? rows : 0}));
    std::vector<std::span<const std::byte>> outgoing(size());
    outgoing[0] = {static_cast<const std::byte*>(own.data()), own.size_bytes()};
    state_->deliver(outgoing,
                    [&](std::size_t /*bytes*/) { return static_cast<std::byte*>(all.mutable_data()); });
    return all;
  });
}

Options for_one_of(const Ranks& ranks, Options options) {
  if (options.threads == 0) options.threads = std::max(1, available_cores() / ranks.transport().tenants());
  return options;
}

}  // namespace plait::cluster
