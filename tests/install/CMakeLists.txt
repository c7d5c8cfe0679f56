# A user's project, which run.sh builds against an installed Plait, and against its source.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

if(PLAIT_SOURCE)
  add_subdirectory(${PLAIT_SOURCE} plait)
else()
  find_package(plait 0.1 REQUIRED)
endif()
add_executable(consumer consumer.cpp)
target_link_libraries(consumer PRIVATE plait::plait)
