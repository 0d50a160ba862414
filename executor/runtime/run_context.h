// What the threads of one run share, and each thread's view of it.
#pragma once

#include <atomic>
#include <chrono>
#include <cstring>
#include <exception>
#include <functional>
#include <mutex>
#include <vector>

#include "executor/device.h"
#include "executor/thread_pool.h"
#include "framework/float_mode.h"
#include "framework/kernel.h"

namespace oarlock {

class Profiler;

class RunState {
 public:
  using Clock = std::chrono::steady_clock;

  // `poll`, if not empty, is called on this thread from time to time, and throws to stop the run.
  RunState(ThreadPool& pool, RunStore& store, const std::function<void()>& poll,
           Stream* stream = nullptr)
      : pool(pool), store(store), stream(stream), poll_(poll) {}

  // From here on, nothing stops the run.
  void Commit() { committed_ = true; }
  // Only worker 0 calls this.
  void Poll();

  // Runs `work` unless the run has failed. What it throws becomes the run's failure.
  template <class Work>
  void Guard(const Work& work) {
    if (failed_) return;
    try {
      work();
    } catch (...) {
      NoteFailure();
    }
  }
  void ThrowIfFailed();

  ThreadPool& pool;
  RunStore& store;
  Stream* const stream;  // Null on the CPU.

 private:
  void NoteFailure();

  const FloatMode mode_;
  const std::function<void()>& poll_;
  Clock::time_point next_poll_;
  bool committed_ = false;
  std::atomic<bool> failed_ = false;
  std::mutex mutex_;
  std::exception_ptr failure_;
};

// What the threads that run one plan share. A branch or a trip is a plan of its own.
struct PlanState {
  std::byte* scratch;
  int64_t scratch_stride;  // From one worker's to the next.
  int workers;             // Those that have a scratch. The pool's others stay out.
  Profiler* profiler;
};

class RunContext final : public KernelContext {
 public:
  RunContext(RunState& run, const PlanState& plan, int worker, int threads)
      : run(run), plan(plan), worker(worker) {
    this->threads = threads;
    scratch = plan.scratch + worker * plan.scratch_stride;
    store = &run.store;
  }

  // Counts work done, and after enough of it throws if the run should stop. The clock costs too
  // much to read after every tiny instruction.
  void Spend(double nanoseconds) {
    if ((credit_ -= nanoseconds) < 0) Check();
  }

  void Check() override;

  // Runs a job on the pool, and throws what any of its work threw.
  void RunJob(Job& job);

  // These take addresses on the run's device, whichever that is.
  void Copy(std::byte* to, const std::byte* from, int64_t bytes) const {
    if (run.stream != nullptr) return run.stream->Copy(to, from, bytes);
    std::memcpy(to, from, bytes);
  }
  void Read(void* host, const std::byte* from, int64_t bytes) const;
  Tensor Read(const TensorType& type, const std::byte* from) const;
  void Write(std::byte* to, const void* host, int64_t bytes) const;
  std::shared_ptr<std::byte> Allocate(int64_t bytes) const;
  // Room for `count` addresses that the host can read: `room` on the CPU, and else in `spare`.
  std::byte** AddressTable(std::byte* room, size_t count, std::vector<std::byte*>& spare) const {
    if (run.stream == nullptr) return reinterpret_cast<std::byte**>(room);
    spare.resize(count);
    return spare.data();
  }

  RunState& run;
  const PlanState& plan;
  const int worker;
  int64_t step = -1;          // Of the innermost loop.
  int64_t segment_start = 0;  // In a loop over segments, which has no `step`: its first.

 private:
  static constexpr double kNanosecondsBetweenChecks = 200'000;

  void Distribute(int64_t count, const void* closure, TaskFunction function) override;

  double credit_ = kNanosecondsBetweenChecks;
};

}  // namespace oarlock
