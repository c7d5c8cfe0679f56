// What lies behind the Graph, VertexRef and Executable handles.
#pragma once

#include <filesystem>
#include <optional>

#include "bridge.hpp"

namespace poplar::detail {

/// A field that is given entry by entry. Plait takes a field whole, so the entries wait until compilation.
struct SizedField {
  std::size_t size = 0;
  std::map<std::size_t, plait::Tensor> tensors{};
  std::map<std::size_t, plait::Array> values{};
};

struct VertexState {
  plait::VertexRef vertex;
  std::map<std::string, SizedField> sized_fields{};
};

/// What the host can reach, by name.
struct HostPorts {
  struct Write {
    plait::DType dtype;
    std::int64_t size;
  };

  std::map<std::string, DataStream> streams;
  std::map<std::string, Write> writes;
  /// Plait's variables start at zero, so each of these is a host write that `Engine::load` makes.
  std::vector<std::pair<std::string, plait::Array>> initial_values;
};

struct GraphState {
  Target target;
  plait::Graph graph;
  HostPorts ports{};
  std::set<std::filesystem::path> codelet_files{};
  /// The vertices that have sized fields.
  std::vector<std::shared_ptr<VertexState>> unfinished{};
};

/// Hands every sized field to Plait.
void finish_vertices(GraphState& state);

struct Compiled {
  Target target;
  plait::Engine engine;
  HostPorts ports;
  std::set<std::string> used_streams;

  bool loaded = false;
  /// The connections, by stream. They are kept because loading again starts from a fresh Engine.
  std::map<std::string, std::function<void(plait::Engine&)>> connections{};
  std::ostream* print_stream = &std::cout;
  /// The runs since the Engine was loaded.
  std::int64_t runs = 0;
  std::chrono::duration<double> run_time{};

  bool is_model() const { return target.getTargetType() == TargetType::IPU_MODEL; }
};

}  // namespace poplar::detail
