# The program behind bench/suites/graph.py. Only ./x bench builds it.
find_package(OpenMP QUIET COMPONENTS CXX)
if(NOT TARGET OpenMP::OpenMP_CXX)
  message(STATUS "OpenMP was not found, so there is no graph benchmark")
  return()
endif()

add_executable(graph_bench EXCLUDE_FROM_ALL main.cpp openmp.cpp programs.cpp)
target_link_libraries(graph_bench PRIVATE plait::plait OpenMP::OpenMP_CXX)
target_compile_definitions(graph_bench PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")
# The flags that codelets get.
set_source_files_properties(openmp.cpp PROPERTIES COMPILE_OPTIONS "-O3;-march=native;-ffp-contract=off")
