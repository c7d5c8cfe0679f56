#include "ranks/ranks.hpp"

#include <algorithm>
#include <numeric>

#include "base/fail.hpp"

namespace plait {
namespace {

/// This is thrown to unwind a rank to its `together` once some rank has failed. It is not an Error, so no
/// handler on the way adds context to it.
struct Abandoned {};

struct Failure {
  enum class Kind : std::uint8_t { none, input, machine, foreign };
  Kind kind = Kind::none;
  std::string message{};
};

Failure failure_of(const std::exception_ptr& thrown) {
  try {
    if (thrown) std::rethrow_exception(thrown);
    return {};
  } catch (const InputError& error) {
    return {Failure::Kind::input, error.what()};
  } catch (const Error& error) {
    return {Failure::Kind::machine, error.what()};
  } catch (const std::bad_alloc&) {
    return {Failure::Kind::machine, "out of memory"};
  } catch (const std::exception& error) {
    return {Failure::Kind::foreign, error.what()};
  } catch (...) {
    return {Failure::Kind::foreign, "an exception was thrown"};
  }
}

}  // namespace

void Ranks::together(const std::function<void()>& work) {
  transport_->check_thread();
  const std::scoped_lock lock(mutex_);
  if (state_ == State::aside) fail("a callback cannot use the communicator of the call that it is part of");
  if (state_ == State::broken)
    throw MachineError("an earlier failure has left the ranks out of step; end the job");
  state_ = State::in_step;
  try {
    work();
    return check();
  } catch (const Abandoned&) {  // NOLINT(bugprone-empty-catch): it is settled below
  } catch (...) {
    if (state_ == State::running) state_ = size() > 1 ? State::broken : State::settled;
    if (state_ != State::in_step) throw;
    failure_ = std::current_exception();
    double has_failed = 1;
    transport_->all_reduce({&has_failed, 1}, Combine::max);
  }
  settle();
}

void Ranks::check() {
  state_ = State::in_step;
  double has_failed = failure_ ? 1 : 0;
  transport_->all_reduce({&has_failed, 1}, Combine::max);
  if (has_failed > 0) throw Abandoned();
}

void Ranks::settle() {
  const std::exception_ptr own = std::exchange(failure_, nullptr);
  auto [kind, message] = failure_of(own);
  const std::vector<Failure::Kind> kinds = all_gather(kind);
  const auto has_failed = [](Failure::Kind each) { return each != Failure::Kind::none; };
  const auto first = static_cast<int>(std::ranges::find_if(kinds, has_failed) - kinds.begin());
  broadcast(message, first);
  state_ = State::settled;

  if (kind == Failure::Kind::foreign) std::rethrow_exception(own);
  if (!std::ranges::all_of(kinds, has_failed)) message = fmt::format("rank {}: {}", first, message);
  if (kinds[first] == Failure::Kind::input) throw InputError(message);
  throw MachineError(message);
}

void Ranks::all_reduce(std::span<double> values, Combine combine) {
  check();
  transport_->all_reduce(values, combine);
}

double Ranks::reduced(double own, Combine combine) {
  all_reduce({&own, 1}, combine);
  return own;
}

void Ranks::deliver(std::span<const std::span<const std::byte>> outgoing,
                    const std::function<std::byte*(std::size_t)>& make_room) {
  std::vector<std::int64_t> sent(size());
  std::vector<std::int64_t> received(size());
  std::ranges::transform(outgoing, sent.begin(), [](auto bytes) { return std::ssize(bytes); });
  check();
  transport_->all_to_all(sent.data(), received.data());
  std::byte* next = make_room(std::reduce(received.begin(), received.end()));
  check();
  for (int other = 0; other < size(); next += received[other++])
    transport_->receive(std::span(next, received[other]), other);
  for (int other = 0; other < size(); ++other) transport_->send(outgoing[other], other);
  transport_->wait();
}

void Ranks::expect_same(std::string_view what, std::string_view text) {
  std::string first(text);
  broadcast(first, 0);
  if (first != text) fail("all ranks need the same {}, but this has {} and rank 0 has {}", what, text, first);
  check();
}

std::string Ranks::name_new(std::string_view kind) {
  check();  // so that all ranks count it, or none
  return fmt::format("{} {}", kind, ++named_);
}

void Ranks::run(const std::function<void()>& program) {
  check();
  state_ = State::running;
  program();
  state_ = State::in_step;
}

void Ranks::all_reduce_in_run(std::vector<double>& values, Combine combine) {
  ++traffic.reductions;
  values.push_back(failure_ ? 1 : 0);
  transport_->all_reduce(values, combine);
  const bool has_failed = values.back() > 0;
  values.pop_back();
  if (has_failed) throw Abandoned();
}

}  // namespace plait
