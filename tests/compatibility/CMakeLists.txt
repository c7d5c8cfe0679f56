# A user's program for each public header. test_compatibility.py runs them.
foreach(header IN ITEMS
    array bp cluster codelets devices dtype engine error graph html nn ops options plait program sparse tiles vertex)
  add_executable(compatibility_${header} ${header}.cpp)
  target_link_libraries(compatibility_${header} PRIVATE plait::plait)
  target_compile_options(compatibility_${header} PRIVATE -O0)
endforeach()
