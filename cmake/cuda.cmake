# The CUDA plug-in. It needs NVIDIA's headers only: their libraries are loaded at run time.
if(OARLOCK_SANITIZE OR NOT OARLOCK_CUDA)
  return()
endif()
set(cuda_hints ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda)
find_path(CUDA_INCLUDE_DIR nvrtc.h HINTS ${cuda_hints} PATH_SUFFIXES include)
find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${cuda_hints} PATH_SUFFIXES include)  # It came with cuDNN 9.
if(NOT CUDA_INCLUDE_DIR OR NOT CUDNN_INCLUDE_DIR)
  message(STATUS "The CUDA toolkit or cuDNN 9 was not found: there will be no CUDA back end")
  return()
endif()

# The kernels' source goes into the library as text.
file(GLOB device_headers CONFIGURE_DEPENDS operators/cuda/device/*.cuh)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${device_headers})
set(embedded "")
foreach(header ${device_headers})
  cmake_path(GET header FILENAME name)
  file(READ ${header} text)
  string(APPEND embedded "{\"${name}\", R\"cuda(${text})cuda\"},\n")
endforeach()
file(CONFIGURE OUTPUT cuda_device_headers.inc CONTENT "@embedded@" @ONLY)

file(GLOB cuda_sources CONFIGURE_DEPENDS operators/cuda/*.cc executor/cuda/*.cc)
add_library(oarlock_cuda MODULE ${cuda_sources})
oarlock_compile_by_folder(oarlock_cuda)
target_include_directories(oarlock_cuda SYSTEM PRIVATE
  ${PROJECT_BINARY_DIR} ${CUDA_INCLUDE_DIR} ${CUDNN_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR})
target_link_libraries(oarlock_cuda PRIVATE oarlock ${CMAKE_DL_LIBS})
target_link_options(oarlock_cuda PRIVATE
  -Wl,--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map -Wl,--no-undefined)
oarlock_skip_static_destructors(oarlock_cuda)
set_target_properties(oarlock_cuda PROPERTIES INSTALL_RPATH "$ORIGIN")
install(TARGETS oarlock_cuda LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} ${sdk})
