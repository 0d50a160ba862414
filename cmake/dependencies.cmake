# The compiler and the system's libraries. One error names the packages of all that are missing.
set(missing "")

include(CheckLanguage)
check_language(CXX)
if(CMAKE_CXX_COMPILER)
  enable_language(CXX)
  find_package(Threads REQUIRED)
else()
  unset(CMAKE_CXX_COMPILER CACHE)  # So that the next run looks again.
  list(APPEND missing g++)
endif()

# find_package needs a compiler to know where libraries lie. Without one, HEADER stands for the library.
macro(oarlock_find name package)
  cmake_parse_arguments(wanted "" HEADER "" ${ARGN})
  if(CMAKE_CXX_COMPILER_LOADED)
    find_package(${name} ${wanted_UNPARSED_ARGUMENTS} QUIET)
  else()
    find_path(${name}_FOUND ${wanted_HEADER} HINTS ${${name}_INCLUDE_DIR} NO_CACHE)
  endif()
  if(NOT ${name}_FOUND)
    list(APPEND missing ${package})
  endif()
endmacro()

oarlock_find(Eigen3 libeigen3-dev 3.4 NO_MODULE HEADER eigen3/Eigen/Core)
oarlock_find(Protobuf libprotobuf-dev HEADER google/protobuf/message_lite.h)
find_program(Protobuf_PROTOC_EXECUTABLE protoc)
if(NOT Protobuf_PROTOC_EXECUTABLE)
  list(APPEND missing protobuf-compiler)
endif()
oarlock_find(hwy libhwy-dev HEADER hwy/highway.h)
oarlock_find(nlohmann_json nlohmann-json3-dev HEADER nlohmann/json.hpp)
oarlock_find(gflags libgflags-dev HEADER gflags/gflags.h)
oarlock_find(glog libgoogle-glog-dev HEADER glog/logging.h)
find_path(XXHASH_INCLUDE_DIR xxhash.h)
if(NOT XXHASH_INCLUDE_DIR)
  list(APPEND missing libxxhash-dev)
endif()
if(OARLOCK_PYTHON)
  oarlock_find(Python python3-dev COMPONENTS Interpreter Development.Module HEADER Python.h)
endif()
if(OARLOCK_TESTS)
  oarlock_find(GTest libgtest-dev CONFIG HEADER gtest/gtest.h)
endif()

if(missing)
  list(JOIN missing " " missing)
  message(FATAL_ERROR "Oarlock needs packages that are missing. On Debian or Ubuntu, run this as root:\n"
    "  apt-get install ${missing}\n")
endif()

# Optional, and only the header: the library is loaded at run time. tools/setup puts it in the hint.
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_c_api.h
  HINTS ${PROJECT_SOURCE_DIR}/build/onnxruntime/include PATH_SUFFIXES onnxruntime onnxruntime/core/session)
if(ONNXRUNTIME_INCLUDE_DIR)
  set_source_files_properties(executor/predictor/onnxruntime/backend.cc PROPERTIES
    COMPILE_OPTIONS "-DOARLOCK_ONNXRUNTIME;-isystem${ONNXRUNTIME_INCLUDE_DIR}")
else()
  message(STATUS "onnxruntime_c_api.h was not found: there will be no ONNX Runtime back end")
endif()
