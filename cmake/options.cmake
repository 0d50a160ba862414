# How everything is compiled.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE})
endif()

add_compile_options(
  -Wall -Wextra -Wno-missing-field-initializers
  -Werror=switch  # A new type or elementwise op must be added to every switch on them.
  -ffp-contract=off  # The same bits everywhere: only code that asks for a fused multiply-add gets one.
  -fno-math-errno -fno-trapping-math  # These let loops vectorise, and change no result.
  -fwrapv  # Integer tensors wrap around.
  -fno-semantic-interposition -fno-plt)

# The library tells its own source lines from its user's by this prefix.
file(RELATIVE_PATH from_build ${PROJECT_BINARY_DIR} ${PROJECT_SOURCE_DIR})
string(REGEX REPLACE "/$" "" from_build ${from_build})
add_compile_options(-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=oarlock/ -fmacro-prefix-map=${from_build}/=oarlock/)

# AVX-512, AVX2 and the portable target, and no others.
set(left_out "HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128")
if(OARLOCK_SANITIZE)
  # Each target takes a minute to build. vector_library_test.cc still covers the tiles of AVX-512.
  string(APPEND left_out "|HWY_AVX3")
endif()
add_compile_definitions("HWY_DISABLED_TARGETS=(${left_out})")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  set(OARLOCK_ARM ON)
  # Every AArch64 CPU has NEON, so it is the portable target and the only one. The second macro keeps
  # Highway from marking its functions "+crypto": g++ cannot inline those into the standard library's,
  # and some CPUs lack that extension.
  add_compile_definitions(HWY_COMPILE_ONLY_STATIC TOOLCHAIN_MISS_SYS_AUXV_H)
  add_compile_options(-Wno-psabi)  # Notes on how g++ before 10 passed arguments.
endif()

set(vector_kernels operators/cpu/simd/vector_library.cc operators/cpu/simd/image_library.cc
  operators/cpu/order/order_library.cc operators/cpu/quantized/narrow_library.cc)
if(OARLOCK_SANITIZE)
  # At -O0 a file compiles in half the time of -O1, and the tests run several times slower.
  add_compile_options(-fsanitize=${OARLOCK_SANITIZE} -fno-sanitize-recover=all -O0 -g1)
  set_source_files_properties(${vector_kernels} PROPERTIES COMPILE_OPTIONS "-O1;-fno-omit-frame-pointer")
  add_link_options(-fsanitize=${OARLOCK_SANITIZE})
  add_compile_options(-Wno-deprecated-declarations)  # clang 19 finds one inside std::stable_sort.
  if(OARLOCK_SANITIZE MATCHES address AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)
    set(OARLOCK_FUZZ ON)
  endif()
else()
  # A second copy of each register tile, for a stride of 1, makes small products a twentieth slower.
  set_source_files_properties(${vector_kernels} PROPERTIES
    COMPILE_OPTIONS "-O3;$<$<CXX_COMPILER_ID:GNU>:-fno-version-loops-for-strides>")
  # Otherwise g++ copies a table of Highway's to the stack for each vector that the sort partitions.
  set_property(SOURCE operators/cpu/order/order_library.cc APPEND PROPERTY COMPILE_OPTIONS -fmerge-all-constants)
endif()

if(OARLOCK_QUICK)
  add_compile_options(-O0)
  set(other_kernels operators/cpu/linalg/linalg_library.cc operators/cpu/random_library.cc)
  set_source_files_properties(${other_kernels} PROPERTIES COMPILE_OPTIONS -O2)
endif()

# Without optimisation, these are a large part of each file's time. ccache passes over a file that uses
# them. The kernels have flags of their own, and so cannot.
function(oarlock_precompile_standard_headers target)
  if(NOT OARLOCK_QUICK AND NOT OARLOCK_SANITIZE)
    return()
  endif()
  get_target_property(kernels ${target} SOURCES)
  list(FILTER kernels INCLUDE REGEX "_library(_test)?\\.cc$")
  set_source_files_properties(${kernels} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
  target_precompile_headers(${target} PRIVATE <algorithm> <array> <atomic> <chrono> <cmath> <filesystem>
    <functional> <map> <memory> <mutex> <numeric> <optional> <ranges> <set> <span> <sstream> <string>
    <unordered_map> <unordered_set> <variant> <vector> ${ARGN})
endfunction()

# Parsing headers takes most of a file's time, so the sources of a folder are compiled as one. Their
# private names must differ. Files that include themselves once per instruction set stay apart.
function(oarlock_compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${OARLOCK_BY_FOLDER} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cc$")
  list(FILTER sources EXCLUDE REGEX "_library(_test)?\\.cc$|\\.pb\\.cc$")
  foreach(source ${sources})
    cmake_path(ABSOLUTE_PATH source OUTPUT_VARIABLE folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    cmake_path(GET folder PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# Other threads may be inside the library while the process exits, so its static objects are never
# destroyed: the compiler's call that would register a destructor goes to cmake/keep_statics.cc.
function(oarlock_skip_static_destructors target)
  target_sources(${target} PRIVATE ${PROJECT_SOURCE_DIR}/cmake/keep_statics.cc)
  target_link_options(${target} PRIVATE -Wl,--wrap=__cxa_atexit -Wl,-z,nodelete)
endfunction()

# Lets libFuzzer see which branches of the target are taken, and in the readers what is compared. The
# CPU's kernels are left out: their loops would slow every run.
function(oarlock_guide_fuzzer target)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cc$")
  list(FILTER sources EXCLUDE REGEX "/operators/cpu/")
  foreach(source ${sources})
    # Not -fsanitize=fuzzer-no-link, which the precompiled header would need too.
    set(options -fsanitize-coverage=inline-8bit-counters,indirect-calls,pc-table)
    if(source MATCHES "/framework/formats/|/operators/interchange/")
      list(APPEND options -fsanitize-coverage=trace-cmp)
    endif()
    # Options of its own would take a source out of its folder's file, so that file gets them.
    get_source_file_property(group ${source} UNITY_GROUP)
    if(group AND OARLOCK_BY_FOLDER)
      set(source ${PROJECT_BINARY_DIR}/CMakeFiles/${target}.dir/Unity/unity_${group}_cxx.cxx)
    endif()
    set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS "${options}")
  endforeach()
endfunction()
