#include "executor/runtime/thread_pool.h"

#include <algorithm>
#include <cstdlib>
#include <exception>
#include <utility>

#include "framework/claim.h"
#include "framework/platform/fork.h"
#include "framework/platform/thread.h"

namespace oarlock {

// A worker sets `is_working` before it reads its seat, and the pool clears the seat before it reads
// that flag. So a seat is never taken from a worker that is using it.
struct ThreadPool::Worker {
  Mailbox mailbox;
  std::atomic<Seat*> seat = nullptr;
  std::atomic<bool> is_working = false;
  BackgroundThread thread{[this] { Serve(*this); }};  // Last, since it uses the others at once.
};

// A forked child has none of its parent's threads, so it leaves the parent's pool as it is.
ThreadPool& ThreadPool::Shared() {
  static ThreadPool* pool = nullptr;
  static int generation = 0;
  const auto lock = LockTables();
  if (pool == nullptr || generation != ForkGeneration()) pool = new ThreadPool;
  generation = ForkGeneration();
  return *pool;
}

void ThreadPool::Join(std::span<Seat* const> seats) {
  const std::lock_guard lock(mutex_);
  wanted_ += static_cast<int>(seats.size()) + 1;
  if (++teams_ > 1) ++version_;
}

void ThreadPool::Leave(std::span<Seat* const> seats) {
  const std::lock_guard lock(mutex_);
  wanted_ -= static_cast<int>(seats.size()) + 1;
  for (Seat* seat : seats) lent_ -= std::exchange(seat->is_needed_, false) ? 1 : 0;
  if (--teams_ > 0) ++version_;
}

int ThreadPool::Fill(std::span<Seat* const> seats, int cpus) {
  const std::lock_guard lock(mutex_);
  const int threads = static_cast<int>(seats.size()) + 1;
  // A team may have a few more threads than the CPUs, so that a small machine can test races.
  constexpr int kThreadsOnAnyCpus = 16;
  const int most = std::max(cpus, std::min(threads, kThreadsOnAnyCpus));
  const int helpers =
      std::clamp(std::max(most / teams_, most - (wanted_ - threads)), 1, threads) - 1;
  bool has_freed = false;
  for (int i = 0; i < threads - 1; ++i) {
    const bool was_needed = std::exchange(seats[i]->is_needed_, i < helpers);
    lent_ += (i < helpers ? 1 : 0) - (was_needed ? 1 : 0);
    has_freed |= was_needed && i >= helpers;
  }
  if (has_freed) ++version_;
  for (int i = 0; i < helpers; ++i) {
    if (seats[i]->mailbox != nullptr) continue;
    Worker* worker = FindWorker();
    // The other running teams may still hold more than their shares.
    if (worker == nullptr && std::ssize(workers_) < std::min(lent_, most - 1))
      worker = StartWorker();
    if (worker == nullptr) return i;
    worker->thread.FollowCallersAffinity();
    seats[i]->mailbox = &worker->mailbox;
    worker->seat = seats[i];
  }
  return helpers;
}

void ThreadPool::Vacate(std::span<Seat* const> seats) {
  const std::lock_guard lock(mutex_);
  for (Worker* worker : workers_) {
    if (std::ranges::count(seats, worker->seat.load()) > 0)
      SpinUntil([&] { return TryUnseat(*worker); });
  }
}

bool ThreadPool::TryUnseat(Worker& worker) {
  Seat* const seat = worker.seat.exchange(nullptr);
  if (seat == nullptr) return true;
  if (worker.is_working) {
    worker.seat = seat;
    return false;
  }
  seat->mailbox = nullptr;
  return true;
}

// A worker that only looks for work is done in a moment, and is worth a few tries. One that is in a
// task of another team stays there.
ThreadPool::Worker* ThreadPool::FindWorker() {
  for (int tries = 0; tries < kPausesPerBurst; ++tries, Pause()) {
    bool may_come = false;
    for (Worker* worker : workers_) {
      if (const Seat* seat = worker->seat; seat != nullptr && seat->is_needed_) continue;
      if (TryUnseat(*worker)) return worker;
      may_come = true;
    }
    if (!may_come) break;
  }
  return nullptr;
}

ThreadPool::Worker* ThreadPool::StartWorker() {
  try {
    workers_.reserve(workers_.size() + 1);
    return workers_.emplace_back(new Worker);
  } catch (const std::exception&) {
    return nullptr;  // Fewer threads give the same results.
  }
}

void ThreadPool::Serve(Worker& worker) {
  for (bool can_throw = false;;) {
    const uint64_t seen = worker.mailbox.signals();
    can_throw = can_throw || PrepareToThrow();
    worker.is_working = true;
    Seat* const seat = worker.seat;
    const bool worked = can_throw && seat != nullptr && seat->Work();
    worker.is_working = false;
    if (worked) continue;
    worker.mailbox.Wait([&] { return worker.mailbox.signals() != seen; }, /*patient=*/true,
                        /*yields=*/true);
  }
}

bool PrepareToThrow() {
  constexpr size_t kProbeBytes = 64 << 10;  // Each allocation may take a page, in several threads.
  void* const volatile probe = std::malloc(kProbeBytes);
  if (probe == nullptr) return false;
  std::free(probe);
  [[maybe_unused]] const volatile int touched = std::uncaught_exceptions();
  [[maybe_unused]] const Claim* const volatile ours = Claim::Current();
  return true;
}

}  // namespace oarlock
