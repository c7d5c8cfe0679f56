file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
# The domain keeps this module's translation of exceptions from reaching other nanobind modules.
nanobind_add_module(plait_python NB_DOMAIN plait NB_SUPPRESS_WARNINGS NOMINSIZE ${sources})
target_link_libraries(plait_python PRIVATE plait_objects Python::NumPy)
plait_batch(plait_python ${sources})
plait_export_only(plait_python PyInit__core)
target_compile_options(nanobind-static PRIVATE -w)  # its warnings are not ours to mend
install(TARGETS plait_python LIBRARY DESTINATION plait COMPONENT python EXCLUDE_FROM_ALL)

# With links to the sources beside the extension, this folder of the build tree can go on PYTHONPATH.
set(package ${CMAKE_CURRENT_BINARY_DIR}/plait)
set_target_properties(plait_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/plait plait/*.py)
foreach(module IN LISTS modules)
  cmake_path(GET module PARENT_PATH folder)
  file(MAKE_DIRECTORY ${package}/${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/plait/${module} ${package}/${module} SYMBOLIC)
endforeach()
