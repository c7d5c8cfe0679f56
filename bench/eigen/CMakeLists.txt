# Eigen at its best, behind bench/peers/eigen.py. Only ./x bench builds it.
find_package(OpenMP QUIET COMPONENTS CXX)
add_library(eigen_bench MODULE EXCLUDE_FROM_ALL eigen.cpp)
target_link_libraries(eigen_bench PRIVATE Eigen3::Eigen $<TARGET_NAME_IF_EXISTS:OpenMP::OpenMP_CXX>)
target_compile_options(eigen_bench PRIVATE -O3 -march=native -Wno-maybe-uninitialized -ffp-contract=fast)
set_target_properties(eigen_bench PROPERTIES CXX_VISIBILITY_PRESET default)

# The program behind the assembly rows of bench/suites/algebra.py.
add_executable(assembly_bench EXCLUDE_FROM_ALL assembly.cpp)
target_link_libraries(assembly_bench PRIVATE plait::plait Eigen3::Eigen)
target_compile_options(assembly_bench PRIVATE -O3)
