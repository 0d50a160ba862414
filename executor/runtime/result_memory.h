// The memory of an executor's large results. The system must clear fresh pages before a run can
// write them, which takes several times as long as most ops do. So once the caller has dropped a
// result, one of the next runs gets its memory.
#pragma once

#include <memory>
#include <vector>

#include "framework/tensor.h"

namespace oarlock {

class ResultMemory {
 public:
  // Forgets the blocks that neither of the last two runs has returned. A caller's variable still
  // holds one result while the next is computed, so it takes two.
  void BeginRun();
  Tensor NewTensor(const TensorType& type);

 private:
  struct Block {
    std::shared_ptr<std::byte> data;
    int64_t bytes;
    int age = 0;
  };

  std::vector<Block> blocks_;
};

}  // namespace oarlock
