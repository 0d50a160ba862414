// Where tensors live, and the memory that they live in.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace oarlock {

enum class Device : uint8_t { kCpu, kCuda };

struct Place {
  Device device = Device::kCpu;
  int index = 0;  // Among the GPUs.
};

// Which of the CPU's kernels run: the values of FLAGS_cpu_isa.
enum class Isa : uint8_t { kAuto, kAvx512, kAvx2, kPortable, kReference };

// What a plan is compiled for. An executor reads the flags once for each run, and everything below
// it gets this value.
struct Target {
  Device device = Device::kCpu;
  Isa isa = Isa::kAuto;
  bool jit = false;  // Whether kernels may run generated machine code.

  bool operator==(const Target&) const = default;
};

// A cache line, and the widest vector.
inline constexpr int64_t kAlignment = 64;

// Uninitialised host memory at kAlignment. Fails with ErrorKind::kMemory.
std::shared_ptr<std::byte> Allocate(int64_t bytes);
// Gives the system the pages that small blocks have left free in the heap.
void ReturnFreedMemory();

}  // namespace oarlock
