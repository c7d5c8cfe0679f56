# A user's program for each public header, all in one executable. test_compatibility.py runs them.
file(GLOB programs CONFIGURE_DEPENDS *.cpp)
add_executable(plait_compatibility ${programs})
target_link_libraries(plait_compatibility PRIVATE plait::plait fmt::fmt)
target_compile_options(plait_compatibility PRIVATE -O0)
# This precompiles the standard library and fmt, so each program sees only the headers of Plait that it includes.
plait_precompile(plait_compatibility sstream)

# A precompiled header would hide a missing #include, so each public header is also compiled by itself.
add_library(plait_headers_alone OBJECT)
target_include_directories(plait_headers_alone PRIVATE ${PROJECT_SOURCE_DIR}/include)
file(GLOB_RECURSE headers RELATIVE ${PROJECT_SOURCE_DIR}/include CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/*.hpp)
foreach(header IN LISTS headers)
  file(CONFIGURE OUTPUT ${header}.cpp CONTENT "#include <${header}>\n")
  target_sources(plait_headers_alone PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${header}.cpp)
endforeach()
