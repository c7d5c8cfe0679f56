#include "state.hpp"

namespace poplar {

plait::Program detail::Lowering::lower(const program::Program& source) {
  plait::Program program;
  for (const Handle<Step>& step : Access::steps(source)) step->append(*this, program);
  return program;
}

std::string detail::Lowering::host_stream(HostWork work) {
  std::string name = "the host #" + std::to_string(host_streams.size() + 1);
  host_streams.emplace(name, std::move(work));
  return name;
}

detail::Step detail::step_of(plait::Program statements, plait::Tensor result) {
  return {
      [known = std::move(statements)](Lowering&, plait::Program& program) { plait::append(program, known); },
      std::move(result)};
}

void detail::add_step(program::Program& program, Handle<Step> step) {
  Steps& steps = Access::steps(program);
  if (!steps.empty() && steps.front()->origin.journal != step->origin.journal)
    fail<control_program_error>("the programs belong to different Graphs");
  steps.push_back(std::move(step));
}

namespace program {
namespace {

using detail::Access;
using detail::Call;
using detail::fail;
using detail::Lowering;
using detail::Step;

/// Adds the step that `call` makes to `program`.
template <class Make, class... Arguments>
void build(Program& program, const Make& call, const Arguments&... arguments) {
  add_step(program, detail::refusing_as<control_program_error>([&] { return call(arguments...); }));
}

/// `append` adds a statement, and is told how to lower each body. A trial with empty bodies finds its faults
/// now.
template <class Append>
Step nesting(const Append& append) {
  plait::Program trial;
  append(trial, [](const Program&) { return plait::Program(); });
  return {[append](Lowering& lowering, plait::Program& program) {
    append(program, [&](const Program& body) { return lowering.lower(body); });
  }};
}

const Call kExecute("execute", [](const detail::Handle<detail::SetState>& set) {
  return Step{[set](Lowering& lowering, plait::Program& program) {
    plait::Program body;
    plait::execute(body, set->vertices);
    plait::append(body, lowering.lower(set->ops));
    lowering.add_block(program, pva::Program::Type::OnTileExecute, set->name, body);
  }};
});

const Call kCopy("copy", [](const plait::Tensor& from, const plait::Tensor& into) {
  plait::Program program;
  plait::copy(program, from, into);
  return detail::step_of(program);
});

void check_carries(const DataStream& stream, const plait::Tensor& x) {
  if (Access::dtype(stream.elementType()) != x.dtype() ||
      std::cmp_not_equal(stream.numElements(), x.size())) {
    fail<control_program_error>("the stream ", std::quoted(stream.handle()), " carries ",
                                stream.numElements(), " of ", stream.elementType(), ", but the tensor has ",
                                x.size(), " of ", detail::to_type(x.dtype()));
  }
}

const Call kCopyStream("copy_stream", [](const DataStream& stream, const plait::Tensor& x) {
  check_carries(stream, x);
  plait::Program transfer;
  if (stream.type() == DataStreamType::HostToDeviceFIFO) {
    plait::receive(transfer, stream.handle(), x);
  } else {
    plait::send(transfer, x, stream.handle());
  }
  return Step{[transfer, x, name = stream.handle()](Lowering& lowering, plait::Program& program) {
    // A callback is handed as many elements as the Graph's own stream of that name carries.
    if (const auto own = lowering.state.ports.streams.find(name); own != lowering.state.ports.streams.end())
      check_carries(own->second, x);
    lowering.used_streams.insert(name);
    lowering.add_block(program, pva::Program::Type::StreamCopyMid, name, transfer);
  }};
});

const Call kRepeat("repeat", [](unsigned count, const Program& body) {
  return nesting(
      [=](plait::Program& program, const auto& lower) { plait::repeat(program, count, lower(body)); });
});

const Call kWhile("while", [](bool wanted, const Program& condition, const plait::Tensor& predicate,
                              const Program& body) {
  return nesting([=](plait::Program& program, const auto& lower) {
    (wanted ? plait::repeat_while : plait::repeat_until)(program, lower(condition), predicate, lower(body));
  });
});

const Call kIf("if", [](const plait::Tensor& predicate, const Program& if_true, const Program& if_false) {
  return nesting([=](plait::Program& program, const auto& lower) {
    plait::if_else(program, predicate, lower(if_true), lower(if_false));
  });
});

const Call kSwitch("switch", [](const plait::Tensor& control, const Switch::Cases& cases,
                                const Program& otherwise) {
  return nesting([=](plait::Program& program, const auto& lower) {
    std::map<std::int64_t, plait::Program> bodies;
    for (const auto& [value, body] : cases) {
      // The upper half of an unsigned control's values arrive here as negative numbers.
      const std::int64_t key =
          control.dtype() == plait::DType::uint32 ? std::int64_t{static_cast<std::uint32_t>(value)} : value;
      if (!bodies.emplace(key, lower(body)).second)
        fail<control_program_error>("the Switch has two cases for ", key);
    }
    plait::switch_on(program, control, bodies, lower(otherwise));
  });
});

const Call kBlock("block", [](const std::string& name, const Program& body) {
  return Step{[=](Lowering& lowering, plait::Program& program) {
    lowering.add_block(program, pva::Program::Type::Block, name, lowering.lower(body));
  }};
});

const Call kPrint("print", [](const std::string& title, const plait::Tensor& x) {
  plait::Program program;
  plait::print(program, title, x);
  return detail::step_of(program);
});

void add_transfer(Program& program, const DataStream& stream, DataStreamType direction,
                  const Tensor& tensor) {
  if (stream.type() != direction) {
    fail<control_program_error>("the stream ", std::quoted(stream.handle()), " runs the other way");
  }
  build(program, kCopyStream, stream, tensor);
}

}  // namespace

Sequence::Sequence(std::initializer_list<Program> steps, const DebugContext&) {
  for (const Program& step : steps) add(step);
}

void Sequence::add(const Program& step) {
  // They are copied first, since a Sequence may be added to itself.
  for (auto& each : detail::Steps(Access::steps(step))) add_step(*this, std::move(each));
}

Execute::Execute(const ComputeSet& computeSet, const DebugContext&) {
  build(*this, kExecute, Access::handle(computeSet));
}

Copy::Copy(const Tensor& from, const Tensor& into, bool, const DebugContext&) {
  build(*this, kCopy, from, into);
}

Copy::Copy(const DataStream& from, const Tensor& into, bool, const DebugContext&) {
  add_transfer(*this, from, DataStreamType::HostToDeviceFIFO, into);
}

Copy::Copy(const Tensor& from, const DataStream& into, bool, const DebugContext&) {
  add_transfer(*this, into, DataStreamType::DeviceToHostFIFO, from);
}

// An empty body names no Graph, so there would be no journal for these two to write in.

Repeat::Repeat(unsigned count, const Program& body, const DebugContext&) {
  if (!body.isEmpty()) build(*this, kRepeat, count, body);
}

Block::Block(const Program& body, const DebugContext& debugContext) {
  if (!body.isEmpty()) build(*this, kBlock, debugContext.getPathName(), body);
}

RepeatWhileTrue::RepeatWhileTrue(const Program& condition, const Tensor& predicate, const Program& body,
                                 const DebugContext&) {
  build(*this, kWhile, true, condition, predicate, body);
}

RepeatWhileFalse::RepeatWhileFalse(const Program& condition, const Tensor& predicate, const Program& body,
                                   const DebugContext&) {
  build(*this, kWhile, false, condition, predicate, body);
}

If::If(const Tensor& predicate, const Program& ifTrue, const Program& ifFalse, const DebugContext&) {
  build(*this, kIf, predicate, ifTrue, ifFalse);
}

Switch::Switch(const Tensor& control, const Cases& cases, const DebugContext&)
    : Switch(control, cases, Program()) {}

Switch::Switch(const Tensor& control, const Program& otherwise, const DebugContext&)
    : Switch(control, Cases(), otherwise) {}

Switch::Switch(const Tensor& control, const Cases& cases, const Program& otherwise, const DebugContext&)
    : control_(control), cases_(cases), otherwise_(otherwise) {
  build(*this, kSwitch, control, cases, otherwise);
}

Switch& Switch::add(std::int32_t value, const Program& body) {
  Cases more = cases_;
  more.emplace_back(value, body);
  return *this = Switch(control_, more, otherwise_);
}

PrintTensor::PrintTensor(const Tensor& tensor, const DebugContext&) : PrintTensor("", tensor) {}

PrintTensor::PrintTensor(StringRef title, const Tensor& tensor, const DebugContext&) {
  build(*this, kPrint, title.cloneAsString(), tensor);
}

}  // namespace program
}  // namespace poplar
