// A GPU on the host: one library that stands in for the driver, NVRTC, cuBLAS and cuDNN's compute
// calls, so that the plug-in runs unchanged. It is as hostile as NVIDIA's contracts allow:
//
//   - work waits in its stream until the host synchronizes;
//   - the host crashes if it touches the GPU's memory, which starts as NaN and has guard bytes;
//   - a call without a context, or one that a capture forbids, fails.
//
// These variables of the environment change it, each after "SIMULATED_GPU_":
//
//   DRIVER, CUDNN  the version numbers      COUNT, BYTES  the GPUs, and their memory
//   ALGORITHMS=0   cuDNN has none           DRY=1         kernels are neither built nor run
//                                           DRY=2         the real NVRTC builds them, and none runs
//
// SIMULATED_GPU_FAULT plants a fault, to show that gpu-check finds it:
//
//   frozen    persistables never change         replay    a CUDA graph does nothing
//   zeros     every result is 0                 ties      max pooling takes the last of equals
//   nan       a NaN comes back as 0             infinity  -inf comes back as the lowest float
//   crash     a convolution ends the process    sticky    after a convolution, every wait fails
#pragma once

#include <cuda.h>

#include <cstdint>
#include <functional>

namespace simulator {

int64_t Setting(const char* name, int64_t fallback);
bool HasFault(const char* name);
// Aborts if a test has called simulated_gpu_shut_down, which plays the driver's end at exit.
void RequireDriver();
// Tests read the counts through simulated_gpu_count.
void Count(const char* what, int64_t more = 1);
[[noreturn]] void Die(const char* reason);

// False without a context.
bool Enqueue(CUstream stream, std::function<void()> work);
// Whether the bytes lie within one allocation.
bool IsOnDevice(const void* first, int64_t bytes);

// What a kernel that was built for the host sees of its thread.
struct Thread {
  unsigned index;
  unsigned block;
  void (*barrier)();
};
using Entry = void (*)(const Thread*, const void* arguments);

// Plays the blocks one after another, and the threads of each in turns from barrier to barrier.
void RunGrid(Entry entry, const void* arguments, unsigned blocks, unsigned threads);

}  // namespace simulator
