target_sources(plait_objects PRIVATE
  compute_set.cpp
  elementwise_ops.cpp
  engine.cpp
  front_end.cpp
  graph.cpp
  hazards.cpp
  lower.cpp
  lower_vertices.cpp
  mapping.cpp
  print.cpp
  program.cpp
  runs.cpp
  streams.cpp
  tensor.cpp
  tensor_ops.cpp)
