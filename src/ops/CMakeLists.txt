target_sources(plait_objects PRIVATE
  elementwise.cpp
  function.cpp
  movement.cpp
  product.cpp
  reduce.cpp
  reference.cpp
  window.cpp)
