# Defines `function`, which `header` declares, to return a span of EmbeddedFile. Each further argument is a file,
# as FOLDER/./NAME. They are stored gzipped, and the first call inflates them.
function(plait_embed header function)
  set(texts "")
  set(entries "")
  set(count 0)
  set(packed ${CMAKE_CURRENT_BINARY_DIR}/embedded.gz)
  foreach(file IN LISTS ARGN)
    string(REGEX REPLACE ".*/\\./" "" name ${file})
    file(ARCHIVE_CREATE OUTPUT ${packed} PATHS ${file} FORMAT raw COMPRESSION GZip)
    file(READ ${packed} bytes HEX OFFSET 8)
    # The header is written anew without its time, so that builds repeat.
    string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "1f8b080000000000${bytes}")
    string(APPEND texts "      plait::formats::gunzip(\"${bytes}\"sv),\n")
    string(APPEND entries "      {\"${name}\", kTexts[${count}]},\n")
    math(EXPR count "${count} + 1")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  endforeach()
  file(CONFIGURE OUTPUT embedded.cpp @ONLY CONTENT [[
#include "@header@"
#include "formats/gzip.hpp"

std::span<const plait::EmbeddedFile> @function@() {
  using std::string_view_literals::operator""sv;
  // They are never destroyed, since a thread may still be compiling when the process exits.
  static const auto* const kTexts = new std::string[@count@]{
@texts@  };
  static const EmbeddedFile kFiles[] = {
@entries@  };
  return kFiles;
}
]])
  target_sources(plait_objects PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)
endfunction()
