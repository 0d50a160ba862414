// A table for the whole process that finds an object by its key for as long as anything else holds
// it, so nothing has to be evicted. Any thread may use it, and it survives a fork.
#pragma once

#include <memory>
#include <unordered_map>

#include "framework/platform/fork.h"

namespace oarlock {

template <class Key, class T>
class WeakTable {
 public:
  std::shared_ptr<T> Find(const Key& key) {
    const auto lock = LockTables();
    const auto found = entries_.find(key);
    return found != entries_.end() ? found->second.lock() : nullptr;
  }

  // If several threads have made the same object at once, all get the one that was added first.
  std::shared_ptr<T> Add(const Key& key, const std::shared_ptr<T>& object) {
    const auto lock = LockTables();
    if (entries_.size() > 2 * size_after_sweep_) {
      std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
      size_after_sweep_ = entries_.size();
    }
    std::weak_ptr<T>& entry = entries_[key];
    if (auto earlier = entry.lock()) return earlier;
    entry = object;
    return object;
  }

 private:
  std::unordered_map<Key, std::weak_ptr<T>> entries_;
  size_t size_after_sweep_ = 0;
};

}  // namespace oarlock
