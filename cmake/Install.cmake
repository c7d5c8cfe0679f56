include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/plait)

# The library's dependencies are all private, so the exported target is the whole package.
install(TARGETS plait EXPORT plait)
install(EXPORT plait FILE plait-config.cmake NAMESPACE plait:: DESTINATION ${package_dir})
install(DIRECTORY include/plait TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)

write_basic_package_version_file(plait-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/plait-config-version.cmake DESTINATION ${package_dir})

if(TARGET plait_cli AND SKBUILD)
  install(TARGETS plait_cli DESTINATION ${SKBUILD_SCRIPTS_DIR})
elseif(TARGET plait_cli)
  install(TARGETS plait_cli)
endif()

if(PROJECT_IS_TOP_LEVEL AND NOT SKBUILD)
  set(CPACK_GENERATOR DEB)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_PACKAGE_CONTACT "The Plait project")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "Runs neural networks, sparse solvers, inference on factor graphs and C++ kernels.")
  set(CPACK_DEBIAN_PACKAGE_SECTION science)
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "g++ | c++-compiler")  # for codelets
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "openmpi-bin, libmetis5")
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_PROJECT_CONFIG_FILE ${PROJECT_SOURCE_DIR}/cmake/PackageOptions.cmake)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  include(CPack)
endif()
