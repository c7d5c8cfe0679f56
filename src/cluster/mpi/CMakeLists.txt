# The one part of Plait that links MPI and METIS. It is loaded when a Communicator is first made.
find_package(MPI QUIET COMPONENTS C)
find_path(METIS_INCLUDE_DIR metis.h)
find_library(METIS_LIBRARY metis)
if(NOT (MPI_FOUND AND METIS_INCLUDE_DIR AND METIS_LIBRARY))
  message(STATUS "MPI or METIS was not found, so Plait will run in one process only")
  return()
endif()

add_library(plait_mpi MODULE transport.cpp)
set_target_properties(plait_mpi PROPERTIES OUTPUT_NAME plait-mpi INSTALL_RPATH_USE_LINK_PATH ON)
target_compile_definitions(plait_mpi PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
target_include_directories(plait_mpi PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_include_directories(plait_mpi SYSTEM PRIVATE ${METIS_INCLUDE_DIR})
target_link_libraries(plait_mpi PRIVATE MPI::MPI_C ${METIS_LIBRARY})
plait_export_only(plait_mpi plait_open_transport_2)

install(TARGETS plait_mpi LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
if(SKBUILD)  # for the program, which lies outside the Python package
  install(TARGETS plait_mpi LIBRARY DESTINATION ${SKBUILD_DATA_DIR}/lib)
endif()
