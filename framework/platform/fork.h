// Locks that survive a fork. A child has only the thread that forked, so a plain mutex that another
// thread held at that moment would stay locked for ever.
#pragma once

#include <atomic>
#include <mutex>

namespace oarlock {

// How many forks lie between the first process and this one.
int ForkGeneration();

// The one lock for the library's shared tables, such as the flags and the entries of scopes. A fork
// waits for it, so a child finds each table whole. Its holder must not wait for another thread.
[[nodiscard]] std::unique_lock<std::mutex> LockTables();

// A mutex that may be held for a whole run, which is too long for a fork to wait. Instead, a forked
// child resets the mutex, and so finds it unlocked.
class RunMutex {
 public:
  void lock() { Current().lock(); }
  bool try_lock() { return Current().try_lock(); }
  void unlock() { mutex_.unlock(); }

 private:
  std::mutex& Current();

  std::mutex mutex_;
  std::atomic<int> generation_ = ForkGeneration();
};

}  // namespace oarlock
