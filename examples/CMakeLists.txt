# Each example is an ordinary user of the library. Its codelets are compiled when it runs.
foreach(example IN ITEMS heat matrix_vector receiver)
  add_executable(example_${example} ${example}/main.cpp)
  target_link_libraries(example_${example} PRIVATE plait::plait)
  target_compile_definitions(example_${example} PRIVATE
    CODELETS="${CMAKE_CURRENT_SOURCE_DIR}/${example}/codelets.cpp")
endforeach()
target_compile_definitions(example_receiver PRIVATE NETWORK="${CMAKE_CURRENT_SOURCE_DIR}/receiver/trust.onnx")

add_executable(example_ldpc ldpc/main.cpp)
target_link_libraries(example_ldpc PRIVATE plait::plait)
