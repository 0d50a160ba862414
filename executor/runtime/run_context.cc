#include "executor/runtime/run_context.h"

#include <algorithm>
#include <array>

#include "framework/place.h"
#include "framework/program/scheduling_costs.h"

namespace oarlock {
namespace {

constexpr auto kPollPeriod = std::chrono::milliseconds(50);

}  // namespace

// A parallel for loop. Each worker starts on its own range of the tasks, so that from one kernel to
// the next it finds the same rows in its own cache. When that range is done, it steals from the
// others. If tasks are wider than one thread, only the first worker of each group takes tasks, and
// the others help with those tasks' own jobs.
class ForJob final : public Job {
 public:
  using Function = void (*)(const void*, int64_t, KernelContext&);

  ForJob(const RunContext& owner, int64_t count, int width, const void* closure, Function function)
      : owner_(owner),
        closure_(closure),
        function_(function),
        count_(count),
        width_(width),
        ranges_(static_cast<int>(
            std::min<int64_t>({std::max(owner.threads / width, 1), count, kMaxRanges}))),
        unfinished_(count) {
    for (int range = 0; range < ranges_; ++range) cursors_[range].next = Start(range);
  }

  bool Help(int worker) override {
    const int workers = owner_.plan.workers;
    const int place = (worker - owner_.worker + workers) % workers;
    if (worker >= workers || place % width_ != 0) return false;
    RunContext context(owner_.run, owner_.plan, worker, width_);
    context.step = owner_.step;
    int64_t done = 0;
    for (int turn = 0; turn < ranges_; ++turn) {
      const int range = (width_ == 1 ? worker + turn : place / width_ + turn) % ranges_;
      std::atomic_ref next(cursors_[range].next);
      const int64_t end = Start(range + 1);
      for (int64_t task = 0; next.load(std::memory_order_relaxed) < end && (task = next++) < end;
           ++done) {
        context.run.Guard([&] {
          context.Flush(owner_.flushes);
          if (done > 0) context.Check();
          function_(closure_, task, context);
        });
      }
    }
    if (done > 0) unfinished_ -= done;
    return done > 0;
  }

  bool Done() const override { return unfinished_ == 0; }
  bool IsLeaf() const override { return width_ == 1; }
  Helpers helpers() const { return {ranges_ - 1, width_}; }

 private:
  static constexpr int kMaxRanges = 128;
  struct alignas(kAlignment) Cursor {
    int64_t next;
  };

  int64_t Start(int range) const { return count_ * range / ranges_; }

  const RunContext& owner_;
  const void* closure_;
  Function function_;
  int64_t count_;
  int width_;
  int ranges_;
  std::array<Cursor, kMaxRanges> cursors_;
  alignas(kAlignment) std::atomic<int64_t> unfinished_;
};

void RunState::Commit() {
  if (committed_) return;
  const FloatMode callers(mode_.callers());
  claim->BeginWriting(poll_);
  committed_ = true;
}

void RunState::Poll() {
  if (committed_ || !poll_) return;
  const Clock::time_point now = Clock::now();
  const bool due = next_poll_ != Clock::time_point() && now >= next_poll_;
  if (due || next_poll_ == Clock::time_point()) next_poll_ = now + kPollPeriod;
  if (!due) return;
  const FloatMode callers(mode_.callers());
  poll_();
}

void RunState::NoteFailure() {
  const std::lock_guard lock(mutex_);
  if (!failure_) failure_ = std::current_exception();
  failed_ = true;
}

void RunState::ThrowIfFailed() {
  if (failed_) std::rethrow_exception(failure_);
}

void RunContext::Check() {
  credit_ = scheduling::kNanosecondsBetweenChecks;
  run.ThrowIfFailed();
  if (worker == 0) run.Poll();
}

void RunContext::Read(void* host, const std::byte* from, int64_t bytes) const {
  if (run.stream == nullptr) return Copy(static_cast<std::byte*>(host), from, bytes);
  run.stream->Download(static_cast<std::byte*>(host), from, bytes);
  run.stream->Wait();
}

Tensor RunContext::Read(const TensorType& type, const std::byte* from) const {
  Tensor tensor(type);
  if (tensor.size() > 0) Read(tensor.data(), from, type.Bytes());
  return tensor;
}

void RunContext::Write(std::byte* to, const void* host, int64_t bytes) const {
  const auto* const from = static_cast<const std::byte*>(host);
  run.stream == nullptr ? Copy(to, from, bytes) : run.stream->Upload(to, from, bytes);
}

std::shared_ptr<std::byte> RunContext::Allocate(int64_t bytes) const {
  return run.stream == nullptr ? oarlock::Allocate(bytes) : run.stream->AllocateInOrder(bytes);
}

void RunContext::RunJob(Job& job, Helpers helpers) {
  run.team.Run(job, worker, helpers, [this] {
    if (worker == 0) run.Guard([&] { run.Poll(); });
  });
  Flush(flushes);  // This thread may have helped with kernels in another mode.
  run.ThrowIfFailed();
}

void RunContext::DistributeInGroups(int64_t count, int width, const void* closure,
                                    TaskFunction function) {
  most_tasks = std::max(most_tasks, count);
  ForJob job(*this, count, width, closure, function);
  if (threads > 1) return RunJob(job, job.helpers());
  job.Help(worker);
  run.ThrowIfFailed();
}

}  // namespace oarlock
