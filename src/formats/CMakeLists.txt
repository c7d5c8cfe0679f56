target_sources(plait_objects PRIVATE
  array_file.cpp
  exif.cpp
  jpeg.cpp
  npy.cpp
  onnx.cpp
  onnx_files.cpp
  onnx_tensor.cpp
  picture.cpp
  png.cpp
  pnm.cpp
  stored_array.cpp)
target_link_libraries(plait_objects PRIVATE JPEG::JPEG PNG::PNG protozero::protozero)
