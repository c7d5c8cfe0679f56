# The headers that codelets include are carried in the library, so that none needs to be installed.
set(entries "")
function(plait_embed folder)
  foreach(name IN LISTS ARGN)
    file(READ ${folder}/${name} text)
    string(APPEND entries "      {\"${name}\", R\"embedded(${text})embedded\"},\n")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folder}/${name})
  endforeach()
  set(entries "${entries}" PARENT_SCOPE)
endfunction()
plait_embed(${PROJECT_SOURCE_DIR}/include plait/vertex.hpp)
plait_embed(${CMAKE_CURRENT_SOURCE_DIR}/embedded
  assert.h plait/abi.hpp plait/members.hpp plait/stub.hpp poplar/HalfFloat.hpp poplar/Vertex.hpp print.h)
file(CONFIGURE OUTPUT embedded.cpp @ONLY CONTENT [[
#include "codelets/embedded.hpp"

std::span<const plait::codelets::EmbeddedHeader> plait::codelets::embedded_headers() {
  static constexpr EmbeddedHeader kHeaders[] = {
@entries@  };
  return kHeaders;
}
]])

target_sources(plait_objects PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)
