// What the threads of one run share, and each thread's view of it.
#pragma once

#include <atomic>
#include <chrono>
#include <cstring>
#include <exception>
#include <functional>
#include <mutex>
#include <vector>

#include "executor/runtime/stream.h"
#include "executor/runtime/team.h"
#include "framework/claim.h"
#include "framework/platform/float_mode.h"
#include "framework/program/kernel.h"
#include "framework/program/scheduling_costs.h"

namespace oarlock {

class PlanCache;
class Profiler;
class ResultMemory;

// What an executor lends to each stage of a run.
struct RunResources {
  Team& team;
  RunStore& store;
  PlanCache& plans;
  ResultMemory& results;
};

class RunState : public RunResources {
 public:
  using Clock = std::chrono::steady_clock;

  // `poll`, if not empty, is called on this thread from time to time, and throws to stop the run.
  RunState(const RunResources& resources, const std::function<void()>& poll,
           Stream* stream = nullptr)
      : RunResources(resources), stream(stream), poll_(poll) {}
  RunState(const RunState&) = delete;
  RunState& operator=(const RunState&) = delete;
  ~RunState() { team.Rest(); }

  // Waits until the run may write its persistables. From then on, nothing stops it.
  void Commit();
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

  Stream* const stream;  // Null on the CPU.
  Claim* const claim = Claim::Current();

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

// What the threads that run one plan share. Each block of a DynamicCall is a plan of its own.
struct PlanState {
  std::byte* scratch;
  int64_t scratch_stride;  // The bytes from one worker's scratch to the next.
  int workers;  // How many workers have scratch memory. The team's other workers do not take part.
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

  // A context for a nested executor on this thread, at the same step of the loops around it.
  RunContext Nested() const {
    RunContext inner(run, plan, worker, threads);
    inner.step = step;
    inner.segment_start = segment_start;
    return inner;
  }

  // Counts the estimated time of work done, and after enough of it checks whether the run should
  // stop, and throws if so. Reading the clock after every tiny instruction would cost too much.
  void Spend(double nanoseconds) {
    if ((credit_ -= nanoseconds) < 0) Check();
  }

  void Check() override;

  // Sets whether this thread flushes subnormal numbers in the next kernel. The kernel's tasks
  // inherit the mode; see float_mode.h.
  void Flush(bool wanted) {
    FloatMode::Write(FloatMode::Of(wanted));
    flushes = wanted;
  }

  // Runs a job on the team, and throws what any of its work threw.
  void RunJob(Job& job, Helpers helpers);

  // As ParallelFor, but each task has a context of `width` threads.
  template <class Task>
  void ParallelForInGroups(int64_t count, int width, const Task& task) {
    if (count == 1) return task(0, *this);
    DistributeInGroups(count, width, &task,
                       [](const void* closure, int64_t index, KernelContext& own) {
                         (*static_cast<const Task*>(closure))(index, static_cast<RunContext&>(own));
                       });
  }

  // These take addresses on the run's device, whichever that is.
  void Copy(std::byte* to, const std::byte* from, int64_t bytes) const {
    if (run.stream != nullptr) return run.stream->Copy(to, from, bytes);
    std::memcpy(to, from, bytes);
  }
  void Read(void* host, const std::byte* from, int64_t bytes) const;
  Tensor Read(const TensorType& type, const std::byte* from) const;
  template <class T>
  T ReadScalar(const std::byte* from) const {
    T value = 0;
    Read(&value, from, sizeof(value));
    return value;
  }
  void Write(std::byte* to, const void* host, int64_t bytes) const;
  std::shared_ptr<std::byte> Allocate(int64_t bytes) const;
  // Returns space for `count` addresses that the host can read. On the CPU that is `space` itself.
  // On a device `space` is device memory, so the table goes in `spare`.
  std::byte** AddressTable(std::byte* space, size_t count, std::vector<std::byte*>& spare) const {
    if (run.stream == nullptr) return reinterpret_cast<std::byte**>(space);
    spare.resize(count);
    return spare.data();
  }

  RunState& run;
  const PlanState& plan;
  const int worker;
  bool flushes = false;
  int64_t step = -1;  // The step of the innermost loop, or -1.
  // In a loop over segments, where `step` is -1: the first step of the current segment.
  int64_t segment_start = 0;
  int64_t most_tasks = 1;  // Of any ParallelFor since the profiler has last reset it.

 private:
  void Distribute(int64_t count, const void* closure, TaskFunction function) override {
    DistributeInGroups(count, 1, closure, function);
  }
  void DistributeInGroups(int64_t count, int width, const void* closure, TaskFunction function);

  double credit_ = scheduling::kNanosecondsBetweenChecks;
};

}  // namespace oarlock
