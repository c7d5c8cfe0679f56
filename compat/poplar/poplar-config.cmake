# The targets of Poplar's SDK, for projects that say find_package(poplar) or find_package(poplibs).
include(CMakeFindDependencyMacro)
find_dependency(plait CONFIG HINTS ${CMAKE_CURRENT_LIST_DIR}/../plait)

foreach(plait_name IN ITEMS poplar popfloat poplin popnn popops poputil pva)
  if(NOT TARGET ${plait_name})
    add_library(${plait_name} INTERFACE IMPORTED)
    set_target_properties(${plait_name} PROPERTIES INTERFACE_LINK_LIBRARIES plait::poplar)
  endif()
endforeach()
