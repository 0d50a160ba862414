// Calls into NVIDIA's libraries, each of which is loaded when it is first needed:
//
//   NVIDIA_CALL(cuStreamSynchronize, stream);
//
// That throws unless the call succeeds. NVIDIA_STATUS returns the status instead.
#pragma once

#include <cublas_v2.h>
#include <cuda.h>
#include <cudnn.h>
#include <nvrtc.h>

#include <cstddef>
#include <exception>
#include <string>

// NVIDIA's headers rename some functions by macros, so the name is stringified only after macro
// expansion.
#define NVIDIA_SYMBOL(function) #function
#define NVIDIA_STATUS(function, ...)                                                     \
  ([] {                                                                                  \
    static void* const address = ::oarlock::cuda::FindFunction(NVIDIA_SYMBOL(function)); \
    return reinterpret_cast<decltype(&(function))>(address);                             \
  }()(__VA_ARGS__))
#define NVIDIA_CALL(function, ...) \
  ::oarlock::cuda::Check(NVIDIA_STATUS(function, __VA_ARGS__), #function)

namespace oarlock::cuda {

// Looks up a function in the library that the prefix of its name implies. For tests,
// OARLOCK_CUDA_SHIM names one library that stands in for all four.
void* FindFunction(const char* name);

void Check(CUresult status, const char* function);
void Check(nvrtcResult status, const char* function);
void Check(cublasStatus_t status, const char* function);
void Check(cudnnStatus_t status, const char* function);

// Starts the driver the first time. Fails if it is missing or too old, or in a forked child.
void StartDriver();

bool IsForkedChild();
// Whether the driver has shut down, as it does while the process exits.
bool HasDriverGone();
// Logs the error as a warning, unless the process is ending.
void ReportFailedRelease(const std::exception& error);

// Runs `work`, which frees a resource, without throwing, as a destructor must. In a forked child it
// does nothing, since the resource is the parent's. Nor does it once the driver has gone, when
// destroying a handle of cuBLAS or cuDNN can crash.
template <class Work>
void Release(const Work& work) noexcept {
  try {
    if (!IsForkedChild() && !HasDriverGone()) work();
  } catch (const std::exception& error) {
    ReportFailedRelease(error);
  }
}

inline CUdeviceptr OnDevice(const void* address) { return reinterpret_cast<CUdeviceptr>(address); }

}  // namespace oarlock::cuda
