#include "framework/platform/fork.h"

#include <pthread.h>

#include <memory>

namespace oarlock {
namespace {

constinit std::mutex tables_mutex;
constinit std::atomic<int> fork_generation = 0;

}  // namespace

int ForkGeneration() {
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { tables_mutex.lock(); }, [] { tables_mutex.unlock(); },
                     [] {
                       ++fork_generation;
                       tables_mutex.unlock();
                     });
  return fork_generation.load(std::memory_order_relaxed);
}

std::unique_lock<std::mutex> LockTables() {
  ForkGeneration();  // Registers the handlers.
  return std::unique_lock(tables_mutex);
}

std::mutex& RunMutex::Current() {
  if (generation_ == ForkGeneration()) return mutex_;
  const auto lock = LockTables();
  if (generation_ != ForkGeneration()) std::construct_at(&mutex_);
  generation_ = ForkGeneration();
  return mutex_;
}

}  // namespace oarlock
