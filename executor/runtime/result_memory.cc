#include "executor/runtime/result_memory.h"

#include <algorithm>

#include "framework/place.h"

namespace oarlock {
namespace {

// The heap reuses smaller blocks by itself.
constexpr int64_t kSmallestKeptResult = 1 << 20;

}  // namespace

void ResultMemory::BeginRun() {
  for (Block& block : blocks_) ++block.age;
  std::erase_if(blocks_, [](const Block& block) { return block.age > 2; });
}

Tensor ResultMemory::NewTensor(const TensorType& type) {
  const int64_t bytes = type.Bytes();
  if (bytes < kSmallestKeptResult) return Tensor(type);
  // Dropping the copy orders this thread after the one that dropped the result.
  const auto is_free = [](const Block& block) {
    return std::shared_ptr(block.data).use_count() == 2;
  };
  auto block = std::ranges::find_if(blocks_, [&](const Block& each) {
    return each.bytes >= bytes && each.bytes <= bytes + bytes / 4 && is_free(each);
  });
  if (block == blocks_.end()) {
    std::erase_if(blocks_, is_free);
    block = blocks_.insert(blocks_.end(), {Allocate(bytes), bytes});
  }
  block->age = 0;
  return Tensor::Share(type, block->data);
}

}  // namespace oarlock
