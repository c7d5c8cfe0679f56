target_sources(plait_objects PRIVATE
  array.cpp
  convert.cpp
  dtype.cpp
  half.cpp
  machine.cpp
  mapped_file.cpp
  memory.cpp
  shape.cpp
  team.cpp
  write_file.cpp)
