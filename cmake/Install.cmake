include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/plait)

# The library's dependencies are all private, so the exported target is the whole package.
install(TARGETS plait EXPORT plait)
install(EXPORT plait FILE plait-config.cmake NAMESPACE plait:: DESTINATION ${package_dir})
install(DIRECTORY include/plait TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)

write_basic_package_version_file(plait-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/plait-config-version.cmake DESTINATION ${package_dir})

if(TARGET plait_cli)
  install(TARGETS plait_cli)
endif()
