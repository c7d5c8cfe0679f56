# PETSc, behind bench/cluster_rank.py and bench/peers/petsc.py. Only ./x bench builds it, where PETSc is installed.
find_package(PkgConfig QUIET)
find_package(MPI QUIET COMPONENTS C)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(PETSC QUIET IMPORTED_TARGET PETSc)
endif()
if(NOT (PETSC_FOUND AND MPI_FOUND))
  add_custom_target(petsc_bench)
  return()
endif()

add_library(petsc_bench MODULE EXCLUDE_FROM_ALL krylov.c petsc.c)
target_link_libraries(petsc_bench PRIVATE PkgConfig::PETSC MPI::MPI_C)
set_target_properties(petsc_bench PROPERTIES C_VISIBILITY_PRESET default)
