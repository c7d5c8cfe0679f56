# A Poplar user's project, built against an installed Plait by run.sh.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 11)
find_package(plait 0.1 REQUIRED)
add_executable(consumer consumer.cpp)
target_link_libraries(consumer PRIVATE plait::poplar)

# The names of Poplar's own SDK.
find_package(poplar REQUIRED)
find_package(poplibs REQUIRED)
target_link_libraries(consumer PRIVATE poplar popops popnn)
