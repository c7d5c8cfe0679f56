#include <iomanip>

#include "bridge.hpp"

namespace poplar::program {
namespace {

using detail::Access;
using detail::fail;
using detail::view;

/// Lets `append` add a statement to `program`.
template <class Append>
void build(Program& program, const Append& append) {
  detail::refusing_as<control_program_error>([&] { append(Access::statements(program).program); });
}

/// The statements of `inner`, which are about to become part of `outer`.
const plait::Program& nest(Program& outer, const Program& inner) {
  const detail::Statements& statements = Access::statements(inner);
  if (&outer != &inner)
    Access::statements(outer).streams.insert(statements.streams.begin(), statements.streams.end());
  return statements.program;
}

/// Checks a transfer that is about to become part of `program`, and returns the stream's name.
const std::string& use(Program& program, const DataStream& stream, DataStreamType direction,
                       const Tensor& tensor) {
  if (stream.type() != direction) {
    fail<control_program_error>("the stream ", std::quoted(stream.handle()), " runs the other way");
  }
  if (Access::dtype(stream.elementType()) != view(tensor).dtype() ||
      stream.numElements() != tensor.numElements()) {
    fail<control_program_error>("the stream ", std::quoted(stream.handle()), " carries ",
                                stream.numElements(), " of ", stream.elementType(), ", but the tensor has ",
                                tensor.numElements(), " of ", tensor.elementType());
  }
  Access::statements(program).streams.insert(stream.handle());
  return stream.handle();
}

}  // namespace

Program::Program() : statements_(std::make_unique<detail::Statements>()) {}
Program::Program(const Program& other)
    : statements_(std::make_unique<detail::Statements>(*other.statements_)) {}
Program::~Program() = default;

Program& Program::operator=(const Program& other) {
  if (this != &other) *statements_ = *other.statements_;
  return *this;
}

Sequence::Sequence(std::initializer_list<Program> steps, const DebugContext&) {
  for (const Program& step : steps) add(step);
}

void Sequence::add(const Program& step) {
  build(*this, [&](auto& program) { plait::append(program, nest(*this, step)); });
}

Execute::Execute(const ComputeSet& computeSet, const DebugContext&) {
  build(*this, [&](auto& program) { plait::execute(program, Access::set(computeSet)); });
}

Copy::Copy(const Tensor& from, const Tensor& into, bool, const DebugContext&) {
  build(*this, [&](auto& program) { plait::copy(program, view(from), view(into)); });
}

Copy::Copy(const DataStream& from, const Tensor& into, bool, const DebugContext&) {
  const std::string& stream = use(*this, from, DataStreamType::HostToDeviceFIFO, into);
  build(*this, [&](auto& program) { plait::receive(program, stream, view(into)); });
}

Copy::Copy(const Tensor& from, const DataStream& into, bool, const DebugContext&) {
  const std::string& stream = use(*this, into, DataStreamType::DeviceToHostFIFO, from);
  build(*this, [&](auto& program) { plait::send(program, view(from), stream); });
}

Repeat::Repeat(unsigned count, const Program& body, const DebugContext&) {
  build(*this, [&](auto& program) { plait::repeat(program, count, nest(*this, body)); });
}

RepeatWhileTrue::RepeatWhileTrue(const Program& condition, const Tensor& predicate, const Program& body,
                                 const DebugContext&) {
  build(*this, [&](auto& program) {
    plait::repeat_while(program, nest(*this, condition), view(predicate), nest(*this, body));
  });
}

RepeatWhileFalse::RepeatWhileFalse(const Program& condition, const Tensor& predicate, const Program& body,
                                   const DebugContext&) {
  build(*this, [&](auto& program) {
    plait::repeat_until(program, nest(*this, condition), view(predicate), nest(*this, body));
  });
}

If::If(const Tensor& predicate, const Program& ifTrue, const Program& ifFalse, const DebugContext&) {
  build(*this, [&](auto& program) {
    plait::if_else(program, view(predicate), nest(*this, ifTrue), nest(*this, ifFalse));
  });
}

Switch::Switch(const Tensor& control, const Cases& cases, const DebugContext&)
    : Switch(control, cases, Program()) {}

Switch::Switch(const Tensor& control, const Program& otherwise, const DebugContext&)
    : Switch(control, Cases(), otherwise) {}

Switch::Switch(const Tensor& control, const Cases& cases, const Program& otherwise, const DebugContext&)
    : control_(control), cases_(cases), otherwise_(otherwise) {
  std::map<std::int64_t, plait::Program> bodies;
  for (const auto& [value, body] : cases) {
    // The upper half of an unsigned control's values arrive here as negative numbers.
    const std::int64_t key =
        control.elementType() == UNSIGNED_INT ? std::int64_t{static_cast<std::uint32_t>(value)} : value;
    if (!bodies.emplace(key, nest(*this, body)).second)
      fail<control_program_error>("the Switch has two cases for ", key);
  }
  build(*this,
        [&](auto& program) { plait::switch_on(program, view(control), bodies, nest(*this, otherwise)); });
}

Switch& Switch::add(std::int32_t value, const Program& body) {
  Cases more = cases_;
  more.emplace_back(value, body);
  return *this = Switch(control_, more, otherwise_);
}

PrintTensor::PrintTensor(const Tensor& tensor, const DebugContext&) : PrintTensor("", tensor) {}

PrintTensor::PrintTensor(StringRef title, const Tensor& tensor, const DebugContext&) {
  build(*this, [&](auto& program) { plait::print(program, title, view(tensor)); });
}

}  // namespace poplar::program
