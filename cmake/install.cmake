# The component "sdk": the library with what C, C++ and Go programs build against. It names no
# absolute path, so it can be moved. A wheel leaves it out, but its build folder can still install it.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(sdk COMPONENT sdk)
if(SKBUILD)
  list(APPEND sdk EXCLUDE_FROM_ALL)
endif()
set(headers ${CMAKE_INSTALL_INCLUDEDIR}/oarlock)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/oarlock)

install(TARGETS oarlock EXPORT oarlock LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} ${sdk}
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR} ${headers})

install(FILES executor/predictor/c/oarlock.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR} ${sdk})
install(DIRECTORY framework operators DESTINATION ${headers} ${sdk}
  FILES_MATCHING PATTERN "*.h" PATTERN cpu EXCLUDE PATTERN cuda EXCLUDE PATTERN interchange EXCLUDE)
foreach(file executor/executor.h executor/explain.h executor/profiler.h executor/strategy.h
    executor/distributed/join.h executor/predictor/config.h executor/predictor/handle.h
    executor/predictor/predictor.h operators/interchange/onnx/export/export.h)
  cmake_path(GET file PARENT_PATH folder)
  install(FILES ${file} DESTINATION ${headers}/${folder} ${sdk})
endforeach()

install(EXPORT oarlock NAMESPACE oarlock:: FILE oarlock-targets.cmake DESTINATION ${package} ${sdk})
write_basic_package_version_file(oarlock-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/oarlock-config.cmake ${PROJECT_BINARY_DIR}/oarlock-config-version.cmake
  DESTINATION ${package} ${sdk})

file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/oarlock.pc.in oarlock.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/oarlock.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig ${sdk})
