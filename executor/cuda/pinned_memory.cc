#include "executor/cuda/pinned_memory.h"

#include <algorithm>
#include <utility>

#include "executor/cuda/nvidia.h"
#include "framework/error.h"
#include "framework/place.h"
#include "framework/shape.h"

namespace oarlock::cuda {

std::byte* PinnedMemory::Take(int64_t bytes) {
  constexpr int64_t kLeastBlock = 1 << 20;
  bytes = RoundUp(bytes, kAlignment);
  if (used_ + bytes > size_) {
    const int64_t size = std::max({size_ + bytes, size_ + size_ / 2, kLeastBlock});
    void* block = nullptr;
    const CUresult status = NVIDIA_STATUS(cuMemHostAlloc, &block, size, 0);
    if (status == CUDA_ERROR_OUT_OF_MEMORY)
      Fail(ErrorKind::kMemory, "out of memory: ", size, " bytes of the host's could not be pinned");
    Check(status, "cuMemHostAlloc");
    blocks_.emplace_back(static_cast<std::byte*>(block), [](std::byte* owned) {
      Release([&] { NVIDIA_CALL(cuMemFreeHost, owned); });
    });
    size_ = size;
    used_ = 0;
  }
  return blocks_.back().get() + std::exchange(used_, used_ + bytes);
}

void PinnedMemory::Reset() {
  if (blocks_.size() > 1) blocks_.erase(blocks_.begin(), blocks_.end() - 1);
  used_ = 0;
}

}  // namespace oarlock::cuda
