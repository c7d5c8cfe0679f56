# Plait is linked privately, so that its need for C++20 does not reach Poplar's users.
file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER sources EXCLUDE REGEX "/popc.cpp$")
add_library(plait_poplar SHARED ${sources})
# It only builds graphs, so it is not worth optimising for speed.
target_compile_options(plait_poplar PRIVATE $<$<CONFIG:Release>:-Os>)
plait_batch(plait_poplar ${sources})
add_library(plait::poplar ALIAS plait_poplar)
target_link_libraries(plait_poplar PRIVATE plait)
plait_export_namespaces(plait_poplar poplar poplin popnn popops poputil)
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
foreach(name IN ITEMS poplar popfloat poplin popnn popops poputil pva)
  file(CREATE_LINK libplait-poplar.so ${CMAKE_CURRENT_BINARY_DIR}/lib${name}.so SYMBOLIC)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/lib${name}.so TYPE LIB)
endforeach()

# So do the packages and targets of Poplar's own SDK.
foreach(name IN ITEMS poplar poplibs)
  install(FILES poplar-config.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/${name} RENAME ${name}-config.cmake)
endforeach()
