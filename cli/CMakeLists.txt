file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(plait_cli ${sources})
set_target_properties(plait_cli PROPERTIES OUTPUT_NAME plait)
target_include_directories(plait_cli PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(plait_cli PRIVATE plait_objects CLI11::CLI11)
plait_precompile(plait_cli)
plait_batch(plait_cli ${sources})
# CLI11 takes twice as long to compile with optimisation, and runs once.
set_source_files_properties(arguments.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
