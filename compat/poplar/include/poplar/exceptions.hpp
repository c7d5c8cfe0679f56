#pragma once

#include "poplar/detail/handles.hpp"

namespace poplar {

/// The base of everything that this layer throws.
struct PLAIT_API poplar_error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct PLAIT_API control_program_error : poplar_error {
  using poplar_error::poplar_error;
};
struct PLAIT_API graph_connection_error : poplar_error {
  using poplar_error::poplar_error;
};
struct PLAIT_API graph_memory_allocation_error : poplar_error {
  using poplar_error::poplar_error;
};
struct PLAIT_API graph_object_creation_error : poplar_error {
  using poplar_error::poplar_error;
};
struct PLAIT_API graph_program_compilation_error : poplar_error {
  using poplar_error::poplar_error;
};
struct PLAIT_API index_error : poplar_error {
  using poplar_error::poplar_error;
};
struct PLAIT_API invalid_machine_model : poplar_error {
  using poplar_error::poplar_error;
};
struct PLAIT_API invalid_option : poplar_error {
  using poplar_error::poplar_error;
};
struct PLAIT_API invalid_tile_mapping : poplar_error {
  using poplar_error::poplar_error;
};
struct PLAIT_API parse_error : poplar_error {
  using poplar_error::poplar_error;
};
struct PLAIT_API runtime_error : poplar_error {
  using poplar_error::poplar_error;
};
struct PLAIT_API stream_connection_error : poplar_error {
  using poplar_error::poplar_error;
};
struct PLAIT_API tensor_creation_error : poplar_error {
  using poplar_error::poplar_error;
};
struct PLAIT_API tensor_io_state_error : poplar_error {
  using poplar_error::poplar_error;
};
struct PLAIT_API type_error : poplar_error {
  using poplar_error::poplar_error;
};
struct PLAIT_API unknown_vertex_type : poplar_error {
  using poplar_error::poplar_error;
};

/// The program is at fault, and the Engine can run again.
struct PLAIT_API application_runtime_error : runtime_error {
  using poplar::runtime_error::runtime_error;
};

}  // namespace poplar
