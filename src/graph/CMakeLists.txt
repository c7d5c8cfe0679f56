target_sources(plait_objects PRIVATE
  elementwise_ops.cpp
  engine.cpp
  front_end.cpp
  graph.cpp
  lower.cpp
  tensor.cpp
  tensor_ops.cpp)
