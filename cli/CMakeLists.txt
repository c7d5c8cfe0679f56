add_executable(plait_cli
  arguments.cpp
  bench.cpp
  codelets.cpp
  console.cpp
  devices.cpp
  inputs.cpp
  inspect.cpp
  json.cpp
  main.cpp
  network.cpp
  outputs.cpp
  picture_input.cpp
  profile.cpp
  resize.cpp
  run.cpp
  scores.cpp
  stand_ins.cpp)
set_target_properties(plait_cli PROPERTIES OUTPUT_NAME plait)
target_link_libraries(plait_cli PRIVATE plait_objects CLI11::CLI11 nlohmann_json::nlohmann_json)
