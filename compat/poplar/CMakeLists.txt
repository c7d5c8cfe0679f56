# Plait is linked privately, so that its need for C++20 does not reach Poplar's users.
add_library(plait_poplar SHARED
  src/devices.cpp
  src/engine.cpp
  src/graph.cpp
  src/numbers.cpp
  src/poplin.cpp
  src/popops.cpp
  src/profile.cpp
  src/program.cpp
  src/tensor.cpp
  src/vertices.cpp)
get_target_property(sources plait_poplar SOURCES)
plait_batch(plait_poplar ${sources})
add_library(plait::poplar ALIAS plait_poplar)
target_link_libraries(plait_poplar PRIVATE plait)
plait_export_namespaces(plait_poplar poplar poplin popops poputil)
target_compile_features(plait_poplar INTERFACE cxx_std_11)
target_include_directories(plait_poplar PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(plait_poplar PROPERTIES
  OUTPUT_NAME plait-poplar EXPORT_NAME poplar INSTALL_RPATH $ORIGIN
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

add_executable(popc src/popc.cpp)
target_link_libraries(popc PRIVATE plait)

# Installed files find each other by relative paths, so the tree can be moved.
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
set_target_properties(popc PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})
configure_file(plait-poplar.pc.in plait-poplar.pc @ONLY)

install(TARGETS plait_poplar EXPORT plait)
install(TARGETS popc)
install(DIRECTORY include/ TYPE INCLUDE)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/plait-poplar.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# -lpoplar and its kin all name the one library.
foreach(name IN ITEMS poplar poplin popops poputil)
  file(CREATE_LINK libplait-poplar.so ${CMAKE_CURRENT_BINARY_DIR}/lib${name}.so SYMBOLIC)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/lib${name}.so TYPE LIB)
endforeach()
