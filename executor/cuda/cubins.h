// From a kernel's source to machine code, by NVRTC or from the cache on disk.
#pragma once

#include <string>

#include "framework/tensor.h"

namespace oarlock::cuda {

// Compiles the source for an architecture, such as 90 for sm_90. The cache folder is
// OARLOCK_CUDA_CACHE, or else oarlock/cuda in the user's cache folder. A cache that is damaged or
// cannot be written only costs time.
Tensor CubinOf(const std::string& source, int architecture);

}  // namespace oarlock::cuda
