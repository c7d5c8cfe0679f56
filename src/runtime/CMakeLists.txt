target_sources(plait_objects PRIVATE
  backend.cpp
  constant_cache.cpp
  executor.cpp
  plan.cpp
  plan_builder.cpp
  plain_steps.cpp
  vertex_steps.cpp)
