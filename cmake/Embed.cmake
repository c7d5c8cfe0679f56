# Defines `function`, which `header` declares, to return a span of EmbeddedFile. Each further argument is a file,
# as FOLDER/./NAME.
function(plait_embed header function)
  set(entries "")
  foreach(file IN LISTS ARGN)
    string(REGEX REPLACE ".*/\\./" "" name ${file})
    file(READ ${file} text)
    string(APPEND entries "      {\"${name}\", R\"embedded(${text})embedded\"},\n")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  endforeach()
  file(CONFIGURE OUTPUT embedded.cpp @ONLY CONTENT [[
#include "@header@"

std::span<const plait::EmbeddedFile> @function@() {
  static constexpr EmbeddedFile kFiles[] = {
@entries@  };
  return kFiles;
}
]])
  target_sources(plait_objects PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)
endfunction()
