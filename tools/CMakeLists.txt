# glog and gflags are process-wide, so only executables link them.
add_library(startup OBJECT bench/startup.cc)
target_link_libraries(startup PUBLIC oarlock glog::glog gflags)

add_executable(oarlock-bench bench/main.cc bench/feeds.cc)
target_link_libraries(oarlock-bench PRIVATE startup nlohmann_json::nlohmann_json)

add_executable(product-bench bench/product.cc)
target_link_libraries(product-bench PRIVATE startup)

if(SKBUILD)
  # From the environment's bin to the package, where the library is. The last two are where
  # auditwheel finds the program in a wheel, and where it moves it to.
  find_package(Python REQUIRED COMPONENTS Interpreter)
  set(packages "python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}/site-packages")
  set_target_properties(oarlock-bench PROPERTIES
    INSTALL_RPATH "$ORIGIN/../lib/${packages}/oarlock;$ORIGIN/../lib64/${packages}/oarlock;$ORIGIN/../../oarlock;$ORIGIN/../oarlock")
  install(TARGETS oarlock-bench RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
endif()

# tools/gpu_check packs it with the libraries beside it.
add_executable(gpu-check bench/gpu_check.cc)
target_link_libraries(gpu-check PRIVATE startup nlohmann_json::nlohmann_json)
