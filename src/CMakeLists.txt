# Every .cpp file of every room is part of the library, but for the MPI module's.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/cluster/mpi/[^/]*$")
set(dependencies Eigen3::Eigen hwy::hwy JPEG::JPEG nlohmann_json::nlohmann_json PNG::PNG protozero::protozero
  xxhash::headers ZLIB::ZLIB ${CMAKE_DL_LIBS})
# These only write or rewrite programs, kernels and reports, read a model's structure, choose methods, direct other code, or
# define an op that the devices have kernels for.
set(writers backends/gpu backends/model cache codelets passes ranks report
  backends/cpu/tile_writer "base/(files|machine|shared_library|write_file)" "bp/(decoding_order|exact|factor_graph)"
  formats/factor_graphs "graph/(mapping|program|tensor|views)" "ops/(cases|lengths)"
  "bp/(batches|bif_file|border|inference|propagation|pruning|result|solver|tree)" "cluster/(communicator|deal|entries|matrix|partition|propagation|solver)"
  "bp/(peak_bound|trws|width)" backends/cpu/labelling
  "formats/(array_file|caffe|json|labels|npy|npy_folder|onnx)"
  "graph/(budget|exchanges|front_end|indexing|lengths|multiplier|ops|plan_cache|print|script|streams|tracing)" "ir/(print|verify)"
  "nn/(caffe|indexing|inputs/read_input|layers|loop|model|neighbours|onnx|open|output_shapes|runner|signature|stateful)"
  "ops/(attention|check|contraction|encoding|fft|forest|forward_backward|fused|indexing|message_answers|messages|movement|norm|overlap_add|pad)"
  "ops/(product|reduce|separable|statistics|vision/regions|vision/sample|window)"
  backends/cpu/ldpc bp/ldpc ops/ldpc/decode formats/factor_graphs/quasi_cyclic
  "runtime/(backend|plan|plan_builder|resident)"
  "sparse/(algebra|field|matrix/operand|matrix/resident_norm|multigrid/multigrid)" "sparse/preconditioners/(handle|inverse|preconditioners)"
  "sparse/solvers/(append|candidates|criterion|direct|iterative|krylov|least_squares|outlook|recent_plans|rounds|scales|search|settings|solver|strategy)")
plait_optimise_for_size(sources "${writers}" ${dependencies})
target_sources(plait_objects PRIVATE ${sources})
target_link_libraries(plait_objects PRIVATE ${dependencies})
plait_precompile(plait_objects)
include(${PROJECT_SOURCE_DIR}/cmake/Embed.cmake)
add_subdirectory(backends/gpu)
add_subdirectory(codelets)
if(PLAIT_BUILD_MPI)
  add_subdirectory(cluster/mpi)
endif()

# The kernels are built for AVX-512, AVX2, NEON and a portable fallback (EMU128, or SCALAR where the compiler is too
# old for it). All other targets are off, so a newer Highway adds none. The kernels keep vectors in arrays, which rules
# out SVE, whose vectors have no fixed size.
file(GLOB kernels kernels/*.cpp)
set_source_files_properties(backends/cpu/backend.cpp ${kernels} TARGET_DIRECTORY plait_objects
  PROPERTIES COMPILE_DEFINITIONS
  "HWY_DISABLED_TARGETS=~(HWY_AVX3|HWY_AVX2|HWY_NEON|HWY_EMU128|HWY_SCALAR)")
# It has plain loops over a frame's bits, which GCC vectorises at -O2 only if asked.
set_property(SOURCE kernels/ldpc.cpp TARGET_DIRECTORY plait_objects APPEND
  PROPERTY COMPILE_OPTIONS -ftree-vectorize -fno-trapping-math)
if(CMAKE_BUILD_TYPE STREQUAL "Dev")
  # The precompiled header is not optimised, and so would not suit them.
  set_source_files_properties(${kernels} TARGET_DIRECTORY plait_objects
    PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
endif()
list(REMOVE_ITEM sources ${kernels})  # each includes itself
plait_batch(plait_objects ${sources})

set_source_files_properties(devices/devices.cpp TARGET_DIRECTORY plait_objects
  PROPERTIES COMPILE_DEFINITIONS PLAIT_VERSION="${PROJECT_VERSION}")
file(RELATIVE_PATH libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_source_files_properties(cluster/module.cpp TARGET_DIRECTORY plait_objects
  PROPERTIES COMPILE_DEFINITIONS PLAIT_PROGRAM_TO_LIBRARY="${libraries}")
