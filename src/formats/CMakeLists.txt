target_sources(plait_objects PRIVATE
  onnx.cpp
  onnx_files.cpp
  onnx_tensor.cpp
  stored_array.cpp)
target_link_libraries(plait_objects PRIVATE protozero::protozero)
