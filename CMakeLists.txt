cmake_minimum_required(VERSION 3.22)
project(oarlock VERSION 0.1.0 LANGUAGES NONE)  # dependencies.cmake looks for the compiler.

option(OARLOCK_PYTHON "Build the Python extension" OFF)
option(OARLOCK_TESTS "Build the GoogleTest suite" OFF)
option(OARLOCK_TOOLS "Build the programs that time and check the library" ON)
option(OARLOCK_QUICK "Optimise only the vector kernels, which makes a build quicker and the library slow" OFF)
option(OARLOCK_BY_FOLDER "Compile each folder as one file, which makes a clean build quicker" ON)
option(OARLOCK_CUDA "Build the CUDA plug-in, if the toolkit and cuDNN are found" ON)
option(OARLOCK_MPI "Build the MPI plug-in, if MPI is found" ON)
set(OARLOCK_SANITIZE "" CACHE STRING "A value for -fsanitize, such as address,undefined or thread")

include(cmake/dependencies.cmake)
include(cmake/options.cmake)

# One shared library holds everything, since generated protobuf code may be loaded only once.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS framework/*.cc operators/*.cc executor/*.cc)
list(FILTER sources EXCLUDE REGEX "/(operators|executor)/cuda/|/executor/distributed/mpi/")
if(OARLOCK_ARM)
  list(FILTER sources EXCLUDE REGEX "/operators/cpu/codegen/x86/")
endif()
add_library(oarlock SHARED ${sources} framework/formats/program_desc.proto operators/interchange/onnx/onnx.proto)
oarlock_compile_by_folder(oarlock)
oarlock_precompile_standard_headers(oarlock)
if(OARLOCK_FUZZ)
  oarlock_guide_fuzzer(oarlock)
endif()
protobuf_generate(TARGET oarlock IMPORT_DIRS ${PROJECT_SOURCE_DIR})
target_include_directories(oarlock PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_include_directories(oarlock SYSTEM PRIVATE ${PROJECT_BINARY_DIR} ${XXHASH_INCLUDE_DIR} ${XBYAK_INCLUDE_DIR})
target_link_libraries(oarlock
  PRIVATE Eigen3::Eigen protobuf::libprotobuf-lite hwy::hwy nlohmann_json::nlohmann_json
  PUBLIC Threads::Threads)
if(hwy_VERSION VERSION_GREATER 1.0.3)  # Its sort is no longer in headers alone.
  target_link_libraries(oarlock PRIVATE hwy::hwy_contrib)
endif()
target_link_options(oarlock PRIVATE
  -Wl,--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map -Wl,-Bsymbolic-functions)
oarlock_skip_static_destructors(oarlock)
set_source_files_properties(executor/predictor/c/version.cc PROPERTIES
  COMPILE_DEFINITIONS OARLOCK_VERSION="${PROJECT_VERSION}")
include(cmake/install.cmake)
include(cmake/cuda.cmake)
include(cmake/mpi.cmake)

if(OARLOCK_PYTHON)
  add_subdirectory(python)
endif()
if(OARLOCK_TOOLS)
  add_subdirectory(tools)
endif()
if(OARLOCK_TESTS)
  add_subdirectory(tests)
endif()
