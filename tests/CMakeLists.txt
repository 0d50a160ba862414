oarlock_find(GTest libgtest-dev CONFIG)

file(GLOB_RECURSE tests CONFIGURE_DEPENDS *.cc)
add_executable(oarlock-tests ${tests})
oarlock_compile_by_folder(oarlock-tests)
target_link_libraries(oarlock-tests PRIVATE oarlock hwy::hwy GTest::gtest_main)

# Optimising the tests would take longer than it saves, except where they compile vector code.
target_compile_options(oarlock-tests PRIVATE -O0)
set_source_files_properties(operators/cpu/vector_library_test.cc PROPERTIES COMPILE_OPTIONS -O1)
if(OARLOCK_SANITIZE)
  target_compile_definitions(oarlock-tests PRIVATE OARLOCK_SANITIZED)
endif()
