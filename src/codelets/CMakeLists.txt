# The headers that codelets include.
set(headers assert.h ipudef.h plait/abi.hpp plait/lanes.hpp plait/members.hpp plait/stub.hpp poplar/HalfFloat.hpp
  poplar/Vertex.hpp print.h)
list(TRANSFORM headers PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/embedded/./)
plait_embed(codelets/embedded.hpp plait::codelets::embedded_headers
  ${PROJECT_SOURCE_DIR}/include/./plait/vertex.hpp ${headers})
