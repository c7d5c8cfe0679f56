# Hidden visibility does not reach what a library instantiates of the standard library's templates, so the linker is
# given a list as well. The arguments are patterns for mangled names.
function(plait_export_only target)
  if(APPLE)
    return()
  endif()
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${target}.exports)
  file(CONFIGURE OUTPUT ${script} CONTENT "{ global: ${ARGN}; local: *; };\n")
  target_link_options(${target} PRIVATE LINKER:--version-script=${script})
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${script})
endfunction()

# Exports what is visible in the given namespaces: functions, members, type information and virtual tables.
function(plait_export_namespaces target)
  foreach(namespace IN LISTS ARGN)
    string(LENGTH ${namespace} length)
    foreach(prefix IN ITEMS N N[KRO] NK[RO] T[ISV]N)
      list(APPEND patterns _Z${prefix}${length}${namespace}*)
    endforeach()
  endforeach()
  plait_export_only(${target} ${patterns})
endfunction()
