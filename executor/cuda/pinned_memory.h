// Page-locked host memory, which a GPU can read and write asynchronously.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace oarlock::cuda {

// The calling thread must hold a Gpu::Use during every call, including the destructor.
class PinnedMemory {
 public:
  // Returns memory that is the caller's until Reset.
  std::byte* Take(int64_t bytes);
  // Keeps only the largest block, so that warm runs soon allocate nothing.
  void Reset();

 private:
  std::vector<std::shared_ptr<std::byte>> blocks_;
  int64_t size_ = 0;  // The size of the last block. `used_` is how much of it is taken.
  int64_t used_ = 0;
};

}  // namespace oarlock::cuda
