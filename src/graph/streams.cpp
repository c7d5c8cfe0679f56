#include "graph/streams.hpp"

#include <iostream>

#include "base/fail.hpp"
#include "base/float_mode.hpp"
#include "base/shape.hpp"

namespace plait::graph {
namespace {

using Kind = ir::Stream::Kind;

std::size_t find(const std::map<std::string, std::size_t>& index, std::string_view what,
                 const std::string& name) {
  if (const auto found = index.find(name); found != index.end()) return found->second;
  std::vector<std::string> names;
  names.reserve(index.size());
  for (const auto& [known, position] : index) names.push_back(known);
  fail("there is no {0} named {1:?}; the {0}s are {2}", what, name, names);
}

}  // namespace

Streams::Streams(runtime::Executor& executor) : executor_(&executor), out_(&std::cout) {
  const runtime::Plan& plan = *executor.plan();
  for (std::size_t program = 0; program < plan.programs.size(); ++program) {
    for (const std::size_t index : plan.programs[program].streams) {
      const ir::Stream& used = stream(index);
      switch (used.kind) {
        case Kind::read: reads_[used.name] = program; break;
        case Kind::write: writes_[used.name] = program; break;
        case Kind::print:
          executor.endpoint(index) = {
              Array::zeros(used.type.dtype, used.type.shape), 0, [this, &used](const Array& values) {
                *out_ << used.name << (used.name.empty() ? "" : ": ") << format_tensor(values) << '\n'
                      << std::flush;
              }};
          break;
        default: fifos_[used.name] = index;
      }
    }
  }
}

void Streams::connect(const std::string& name, const Array& buffer) {
  const std::size_t index = find(fifos_, "stream", name);
  const ir::Type& type = stream(index).type;
  const std::int64_t size = element_count(type.shape);
  if (buffer.dtype() != type.dtype || buffer.size() < size || (size > 0 && buffer.size() % size != 0)) {
    fail("the stream {:?} needs a buffer of {} with a multiple of {} elements, not {} {}", name, type.dtype,
         size, buffer.dtype(), buffer.shape());
  }
  if (!stream(index).is_incoming()) {
    with_context([&] { return fmt::format("the stream {:?}", name); }, [&] { buffer.mutable_data(); });
  }
  executor_->endpoint(index) = {buffer};
}

void Streams::connect(const std::string& name, std::function<void(const Array&)> callback) {
  const std::size_t index = find(fifos_, "stream", name);
  if (!callback) fail("the callback for the stream {:?} is empty", name);
  const Array buffer = Array::zeros(stream(index).type.dtype, stream(index).type.shape);
  const Array read_only = Array::borrow(buffer.dtype(), buffer.shape(), buffer.data(), buffer.owner());
  const Array& shown = stream(index).is_incoming() ? buffer : read_only;
  const auto call = [shown, callback = std::move(callback)](const Array& /*buffer*/) {
    const FloatMode mode(/*flush_denormals=*/false);  // whatever mode the callback sets ends with it
    callback(shown);
  };
  executor_->endpoint(index) = {buffer, 0, call};
}

Array Streams::read(const std::string& name) {
  const std::size_t program = find(reads_, "host read", name);
  const ir::Type& type = stream(executor_->plan()->programs[program].streams[0]).type;
  Array values = Array::uninitialized(type.dtype, type.shape);
  run_host_program(program, values);
  return values;
}

void Streams::write(const std::string& name, const Array& values) {
  const std::size_t program = find(writes_, "host write", name);
  const ir::Type& type = stream(executor_->plan()->programs[program].streams[0]).type;
  if (values.dtype() != type.dtype || values.size() != element_count(type.shape)) {
    fail("the host write {:?} takes {} {}, not {} {}", name, type.dtype, type.shape, values.dtype(),
         values.shape());
  }
  run_host_program(program, values);
}

void Streams::run_host_program(std::size_t program, const Array& array) {
  runtime::Endpoint& endpoint = executor_->endpoint(executor_->plan()->programs[program].streams[0]);
  endpoint = {array};
  executor_->run(program, {}, {});
  endpoint = {};
}

void Streams::check_connected(std::size_t program) const {
  const auto& programs = executor_->plan()->programs;
  const std::size_t count = programs.size() - reads_.size() - writes_.size();
  if (program >= count) fail("there is no program {}; the Engine has {}", program, count);
  for (const std::size_t index : programs[program].streams) {
    if (!executor_->endpoint(index).buffer) fail("the stream {:?} is not connected", stream(index).name);
  }
}

}  // namespace plait::graph
