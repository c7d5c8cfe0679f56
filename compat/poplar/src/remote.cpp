// Remote buffers. A copy sends the host its row numbers, and then moves the rows through a stream.
#include "state.hpp"

namespace poplar {
namespace {

using detail::Access;
using detail::Compiled;
using detail::fail;

std::size_t bytes_per_row(const RemoteBuffer& buffer) {
  return buffer.numElements() * size_of(Access::dtype(buffer.elementType()));
}

const RemoteBuffer& buffer_with_row(const Compiled& compiled, const std::string& handle, std::uint64_t row) {
  const auto found = compiled.ports.remote_buffers.find(handle);
  if (found == compiled.ports.remote_buffers.end())
    fail<stream_connection_error>("the Graph has no remote buffer ", std::quoted(handle));
  if (row >= found->second.getRepeats()) {
    fail<application_runtime_error>("the remote buffer ", std::quoted(handle), " has ",
                                    found->second.getRepeats(), " rows, so none is ",
                                    static_cast<std::int64_t>(row));
  }
  return found->second;
}

void write_row(Compiled& compiled, const std::string& handle, std::uint64_t row, const char* from) {
  const std::size_t bytes = bytes_per_row(buffer_with_row(compiled, handle, row));
  compiled.remote_rows[handle][row].assign(from, from + bytes);
}

void read_row(Compiled& compiled, const std::string& handle, std::uint64_t row, char* into) {
  const std::size_t bytes = bytes_per_row(buffer_with_row(compiled, handle, row));
  const auto& written = compiled.remote_rows[handle];
  if (const auto found = written.find(row); found != written.end()) {
    std::ranges::copy(found->second, into);
  } else {
    std::fill_n(into, bytes, 0);
  }
}

const detail::Call kRemoteBuffer("remote_buffer", [](const detail::Handle<detail::GraphState>& state,
                                                     const RemoteBuffer& buffer) {
  if (!state->ports.remote_buffers.emplace(buffer.handle(), buffer).second)
    fail<graph_object_creation_error>("the Graph already has a remote buffer ", std::quoted(buffer.handle()));
});

void check_rows(const RemoteBuffer& buffer, const plait::Tensor& x,
                const std::vector<plait::Tensor>& offsets) {
  if (offsets.size() > 1) fail<control_program_error>("one tensor numbers the rows of a remote buffer");
  for (const plait::Tensor& numbers : offsets) {
    if (const Type type = detail::to_type(numbers.dtype()); type.isFloatingPoint() || type == BOOL)
      fail<control_program_error>("the rows of a remote buffer are numbered by integers, not ", type);
  }
  const std::size_t rows = offsets.empty() ? 1 : offsets[0].size();
  const std::size_t size = x.size();
  // It divides, since a product could wrap round.
  const bool fills = rows == 0 ? size == 0 : size % rows == 0 && size / rows == buffer.numElements();
  if (Access::dtype(buffer.elementType()) != x.dtype() || !fills) {
    fail<control_program_error>(rows, " rows of the remote buffer ", std::quoted(buffer.handle()), " hold ",
                                rows * buffer.numElements(), " of ", buffer.elementType(),
                                ", but the tensor has ", size, " of ", detail::to_type(x.dtype()));
  }
}

/// `offsets` is one tensor of row numbers, or none for the first row.
const detail::Call kCopyRemote("copy_remote", [](const RemoteBuffer& buffer, bool is_write,
                                                 const plait::Tensor& x,
                                                 const std::vector<plait::Tensor>& offsets) {
  check_rows(buffer, x, offsets);
  return detail::Step{[=](detail::Lowering& lowering, plait::Program& program) {
    const auto& known = lowering.state.ports.remote_buffers;
    if (const auto found = known.find(buffer.handle());
        found == known.end() || bytes_per_row(found->second) != bytes_per_row(buffer))
      fail<control_program_error>("the remote buffer ", std::quoted(buffer.handle()),
                                  " belongs to a different Graph");

    const auto rows = std::make_shared<std::vector<std::int64_t>>(offsets.empty() ? 1 : offsets[0].size());
    for (const plait::Tensor& numbers : offsets) {
      const std::string stream = lowering.host_stream([rows](Compiled&, const plait::Array& given) {
        std::ranges::copy(given.values<std::int64_t>(), rows->begin());
      });
      plait::send(program, plait::cast(program, numbers, plait::DType::int64), stream);
    }
    const std::string stream = lowering.host_stream([=](Compiled& compiled, const plait::Array& elements) {
      for (std::size_t i = 0; i < rows->size(); ++i) {
        const std::size_t at = i * bytes_per_row(buffer);
        if (is_write) {
          write_row(compiled, buffer.handle(), (*rows)[i], static_cast<const char*>(elements.data()) + at);
        } else {
          read_row(compiled, buffer.handle(), (*rows)[i], static_cast<char*>(elements.mutable_data()) + at);
        }
      }
    });
    is_write ? plait::send(program, x, stream) : plait::receive(program, stream, x);
  }};
});

void check_row_pointer(const void* row) {
  if (row == nullptr) fail<stream_connection_error>("the pointer to a remote buffer's row is null");
}

}  // namespace

RemoteBuffer Graph::addRemoteBuffer(StringRef handle, const Type& type, std::size_t numElements,
                                    std::size_t repeats, bool /*rearrangeOnHost*/, bool /*optimiseMemory*/) {
  RemoteBuffer buffer;
  buffer.handle_ = handle.cloneAsString();
  buffer.element_type_ = type;
  buffer.size_ = detail::to_signed(numElements);
  buffer.rows_ = detail::to_signed(repeats);
  kRemoteBuffer(Access::handle(*this), buffer);
  return buffer;
}

program::Copy::Copy(const RemoteBuffer& from, const Tensor& into, const DebugContext&) {
  add_step(*this, kCopyRemote(from, false, into, {}));
}

program::Copy::Copy(const Tensor& from, const RemoteBuffer& into, const DebugContext&) {
  add_step(*this, kCopyRemote(into, true, from, {}));
}

program::Copy::Copy(const RemoteBuffer& from, const Tensor& into, const Tensor& rows, const DebugContext&) {
  add_step(*this, kCopyRemote(from, false, into, {rows}));
}

program::Copy::Copy(const Tensor& from, const RemoteBuffer& into, const Tensor& rows, const DebugContext&) {
  add_step(*this, kCopyRemote(into, true, from, {rows}));
}

void Engine::copyToRemoteBuffer(const void* from, StringRef handle, std::uint64_t row, unsigned replica) {
  detail::check_replica(replica);
  check_row_pointer(from);
  write_row(Access::compiled(executable_), handle, row, static_cast<const char*>(from));
}

void Engine::copyFromRemoteBuffer(StringRef handle, void* into, std::uint64_t row, unsigned replica) {
  detail::check_replica(replica);
  check_row_pointer(into);
  read_row(Access::compiled(executable_), handle, row, static_cast<char*>(into));
}

}  // namespace poplar
