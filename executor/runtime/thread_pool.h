// The process's one pool of threads. It lends its workers to the teams that are running, and shares
// the CPUs among those, so that executors and clones do not spin against each other.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

#include "executor/runtime/mailbox.h"

namespace oarlock {

// A place in a team, which at most one worker has at a time.
class Seat {
 public:
  // Does some of the team's work, and says whether there was any. Must not throw.
  virtual bool Work() = 0;

  // That of the worker, or null. A mailbox that has been here stays valid.
  std::atomic<Mailbox*> mailbox = nullptr;

 protected:
  ~Seat() = default;

 private:
  friend class ThreadPool;
  bool is_needed_ = false;  // Otherwise another team may take its worker.
};

// Workers start when they are first needed, sleep when they have no work, and never end.
class ThreadPool {
 public:
  // After a fork, the child gets a new one.
  static ThreadPool& Shared();

  // A team has one seat for each thread but the caller's. Between Join and Leave, it counts as
  // running. It keeps its workers afterwards, until another team needs them.
  void Join(std::span<Seat* const> seats);
  void Leave(std::span<Seat* const> seats);
  // Gives workers to as many of a running team's first seats as its share of `cpus` allows, and
  // returns their number. It allocates only to start a thread, and does without one that fails.
  int Fill(std::span<Seat* const> seats, int cpus);
  // Returns when no worker will touch the seats again. Their team must have left.
  void Vacate(std::span<Seat* const> seats);

  // It changes when the teams' shares may have.
  uint64_t version() const { return version_.load(std::memory_order_relaxed); }

 private:
  struct Worker;

  ThreadPool() = default;
  static void Serve(Worker& worker);
  static bool TryUnseat(Worker& worker);
  Worker* FindWorker();
  Worker* StartWorker();

  std::mutex mutex_;  // For all that follows, and for the seats' `is_needed_`.
  std::vector<Worker*> workers_;
  int teams_ = 0;   // Those that are running.
  int wanted_ = 0;  // The threads that they ask for, with their callers.
  int lent_ = 0;    // The seats that are needed.
  alignas(kAlignment) std::atomic<uint64_t> version_ = 0;
};

// A thread's first exception, and its first use of a thread_local, need a little memory, and glibc
// ends the process if there is none. This allocates it in advance. Returns false if memory has run
// out already.
bool PrepareToThrow();

}  // namespace oarlock
