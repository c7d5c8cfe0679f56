# System packages come first. Where one is missing, a pinned release is fetched and built with Plait.
include(FetchContent)

# Fetches a release from GitHub. Further arguments go to FetchContent_Declare.
function(plait_fetch name repository tag sha256)
  message(NOTICE "${name} was not found: fetching ${repository} ${tag}")
  FetchContent_Declare(${name} URL https://github.com/${repository}/archive/refs/tags/${tag}.tar.gz
    URL_HASH SHA256=${sha256} SYSTEM ${ARGN})
  set(BUILD_SHARED_LIBS OFF)
  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)  # so that plain variables set the fetched project's options
  FetchContent_MakeAvailable(${name})
endfunction()

find_package(Threads REQUIRED)
find_package(PNG REQUIRED)
find_package(JPEG REQUIRED)
find_package(ZLIB REQUIRED)

find_package(fmt 9 QUIET)
if(NOT TARGET fmt::fmt)
  plait_fetch(fmt fmtlib/fmt 9.1.0 5dea48d1fcddc3ec571ce2058e13910a0d4a6bab4cc09a809d8b1dd1c88ae6f2)
endif()

find_package(hwy 1.0.3 QUIET)
if(NOT TARGET hwy::hwy)
  foreach(part IN ITEMS CONTRIB EXAMPLES INSTALL TESTS)
    set(HWY_ENABLE_${part} OFF CACHE BOOL "")
  endforeach()
  plait_fetch(hwy google/highway 1.0.3 566fc77315878473d9a6bd815f7de78c73734acdcb745c3dde8579560ac5440e)
  add_library(hwy::hwy ALIAS hwy)
endif()

# protozero is headers alone. It installs no CMake package, and its own build is only for its tests.
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp)
if(NOT PROTOZERO_INCLUDE_DIR)
  plait_fetch(protozero mapbox/protozero v1.7.1 27e0017d5b3ba06d646a3ec6391d5ccc8500db821be480aefd2e4ddc3de5ff99
    SOURCE_SUBDIR include)
  FetchContent_GetProperties(protozero)
  set(PROTOZERO_INCLUDE_DIR ${protozero_SOURCE_DIR}/include)
endif()
add_library(protozero::protozero INTERFACE IMPORTED)
target_include_directories(protozero::protozero INTERFACE ${PROTOZERO_INCLUDE_DIR})

# Eigen is headers alone.
find_package(Eigen3 3.4 QUIET NO_MODULE)
if(NOT TARGET Eigen3::Eigen)
  message(NOTICE "Eigen was not found: fetching 3.4.0")
  FetchContent_Declare(eigen URL https://gitlab.com/libeigen/eigen/-/archive/3.4.0/eigen-3.4.0.tar.gz
    URL_HASH SHA256=8586084f71f9bde545ee7fa6d00288b264a2b7ac3607b974e54d13e7162c1c72 SOURCE_SUBDIR Eigen)
  FetchContent_MakeAvailable(eigen)
  add_library(Eigen3::Eigen INTERFACE IMPORTED)
  target_include_directories(Eigen3::Eigen INTERFACE ${eigen_SOURCE_DIR})
endif()

# xxHash is used as a header alone.
find_path(XXHASH_INCLUDE_DIR xxhash.h)
if(NOT XXHASH_INCLUDE_DIR)
  plait_fetch(xxhash Cyan4973/xxHash v0.8.1 3bb6b7d6f30c591dd65aaaff1c8b7a5b94d81687998ca9400082c739a690436c)
  FetchContent_GetProperties(xxhash)
  set(XXHASH_INCLUDE_DIR ${xxhash_SOURCE_DIR})
endif()
add_library(xxhash::headers INTERFACE IMPORTED)
target_include_directories(xxhash::headers INTERFACE ${XXHASH_INCLUDE_DIR})

find_package(nlohmann_json 3.11 QUIET)
if(NOT TARGET nlohmann_json::nlohmann_json)
  plait_fetch(nlohmann_json nlohmann/json v3.11.3
    0d8ef5af7f9794e3263480193c491549b2ba6cc74bb018906202ada498a79406)
endif()

if(PLAIT_BUILD_CLI)
  find_package(CLI11 2.1 QUIET)
  if(NOT TARGET CLI11::CLI11)
    plait_fetch(cli11 CLIUtils/CLI11 v2.4.2 f2d893a65c3b1324c50d4e682c0cdc021dd0477ae2c048544f39eed6654b699a)
  endif()
endif()

if(PLAIT_BUILD_TESTS)
  find_package(GTest 1.12 CONFIG QUIET)
  if(NOT TARGET GTest::gmock_main)
    set(INSTALL_GTEST OFF)
    plait_fetch(googletest google/googletest release-1.12.1
      81964fe578e9bd7c94dfdb09c8e4d6e6759e19967e397dbea48d1c10e45d0df2)
  endif()
endif()

if(PLAIT_BUILD_PYTHON)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
  if(Python_NumPy_VERSION VERSION_LESS 2)  # an extension that is built with NumPy 1 does not load in 2
    message(FATAL_ERROR "Building the Python extension needs NumPy 2, not ${Python_NumPy_VERSION}")
  endif()
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_DIR OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  find_package(nanobind CONFIG REQUIRED)
endif()
