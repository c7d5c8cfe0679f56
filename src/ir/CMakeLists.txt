target_sources(plait_objects PRIVATE
  layout.cpp
  module.cpp
  print.cpp
  uses.cpp
  verify.cpp)
