// Tensors that outlive the instruction that made them, but have no place in a plan because their
// number or their sizes depend on data: a loop's history, or what a host function returned. A plan
// passes their key around as an int64. They last until the run ends, through all of its stages.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <unordered_map>
#include <utility>
#include <vector>

#include "framework/tensor.h"

namespace oarlock {

// Any thread may use the store. The plan's dependencies order the uses of one key.
class RunStore {
 public:
  // New keys are negative, so that they cannot collide with op ids, which may serve as keys too.
  int64_t NewKey() { return --last_key_; }

  void Put(int64_t key, std::vector<Tensor> tensors) {
    const std::lock_guard lock(mutex_);
    entries_[key] = std::move(tensors);
  }

  const std::vector<Tensor>& Get(int64_t key) const {
    const std::lock_guard lock(mutex_);
    const auto found = entries_.find(key);
    if (found == entries_.end()) Fail(ErrorKind::kState, "the op that it follows has not run");
    return found->second;
  }

 private:
  mutable std::mutex mutex_;
  std::unordered_map<int64_t, std::vector<Tensor>> entries_;
  std::atomic<int64_t> last_key_ = 0;
};

}  // namespace oarlock
