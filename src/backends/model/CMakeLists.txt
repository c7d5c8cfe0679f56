target_sources(plait_objects PRIVATE
  backend.cpp
  costs.cpp
  summary.cpp)
