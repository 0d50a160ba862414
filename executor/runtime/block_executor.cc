#include "executor/runtime/block_executor.h"

#include <algorithm>
#include <atomic>

#include "executor/profiler.h"

namespace oarlock {
namespace {

[[noreturn, gnu::cold]] void Report(const Error& reason, const Instruction& instruction,
                                    const RunContext& context) {
  const auto& sources = instruction.compiled->sources;
  // An error from a nested executor names its op already.
  const bool nested = !instruction.blocks.empty();
  if (nested || sources.empty() || reason.kind() == ErrorKind::kInterrupted) throw reason;
  throw BlameStep(reason, *sources.front(), context.step, context.segment_start);
}

}  // namespace

Error BlameStep(const Error& reason, const Op& op, int64_t step, int64_t segment_start) {
  std::string text = reason.what();
  if (step >= 0) text += Str(", in step ", step);
  if (segment_start > 0) text += Str(" of the segment that starts at step ", segment_start);
  return Blame({reason.kind(), text}, op);
}

// The dependency scheduler. A thread that finishes a task continues with one of the successors that
// became ready, whose inputs are in its cache, and queues the rest for other threads.
class BlockExecutor::GraphJob final : public Job {
 public:
  GraphJob(const BlockExecutor& executor, const Schedule& schedule, std::byte* const* slots,
           const RunContext& owner)
      : executor_(executor),
        tasks_(schedule.tasks),
        slots_(slots),
        owner_(owner),
        waiting_(reinterpret_cast<int*>(slots[0] + executor.plan_.counters)),
        queue_(waiting_ + tasks_.size()),
        unfinished_(static_cast<int>(tasks_.size())) {
    int ready = 0;
    for (int task = 0; task < std::ssize(tasks_); ++task) {
      waiting_[task] = tasks_[task].predecessors;
      queue_[task] = kNone;
      if (waiting_[task] == 0) queue_[ready++] = task;
    }
    tail_ = ready;
  }

  bool Help(int worker) override {
    if (worker >= owner_.plan.workers) return false;
    const Claim::Delegate delegate(owner_.run.claim);  // A py_func may use the scope.
    RunContext context(owner_.run, owner_.plan, worker, owner_.threads);
    context.step = owner_.step;
    context.segment_start = owner_.segment_start;
    context.undo = owner_.undo;
    context.rows = owner_.rows;
    int done = 0;
    for (int task = Pop(); task != kNone; ++done) {
      context.run.Guard([&] {
        for (const int index : tasks_[task].instructions)
          executor_.RunInstruction(executor_.plan_.instructions[index], slots_, context);
      });
      task = Finish(task, worker);
      if (task == kNone) task = Pop();
    }
    if (done > 0) unfinished_ -= done;
    return done > 0;
  }

  bool Done() const override { return unfinished_ == 0; }
  bool IsLeaf() const override { return false; }
  // Before the job starts, those for the tasks that are ready.
  Helpers helpers() const { return {std::min<int>(tail_, owner_.threads) - 1}; }

 private:
  static constexpr int kNone = -1;

  // A task enters the queue at most once, so the queue never wraps around.
  int Pop() {
    for (int head = head_; head < std::ssize(tasks_);) {
      const int task = std::atomic_ref(queue_[head]);
      if (task == kNone || head_.compare_exchange_weak(head, head + 1)) return task;
    }
    return kNone;
  }

  int Finish(int task, int worker) {
    int next = kNone;
    int queued = 0;
    for (const int successor : tasks_[task].successors) {
      if (--std::atomic_ref(waiting_[successor]) != 0) continue;
      if (next == kNone) {
        next = successor;
      } else {
        std::atomic_ref(queue_[tail_++]).store(successor);
        ++queued;
      }
    }
    if (queued > 0) owner_.run.team.Notify(worker, {queued});
    return next;
  }

  const BlockExecutor& executor_;
  const std::vector<Task>& tasks_;
  std::byte* const* slots_;
  const RunContext& owner_;
  int* waiting_;
  int* queue_;
  alignas(kAlignment) std::atomic<int> head_ = 0;
  std::atomic<int> tail_ = 0;
  alignas(kAlignment) std::atomic<int> unfinished_;
};

int64_t BlockExecutor::CounterBytes(const Schedule& schedule) {
  return 2 * std::ssize(schedule.tasks) * int64_t{sizeof(int)};
}

[[gnu::always_inline]] inline void BlockExecutor::RunInstruction(const Instruction& instruction,
                                                                 std::byte* const* slots,
                                                                 RunContext& context) const {
  Profiler* const profiler = context.plan.profiler;
  const int64_t start = profiler != nullptr ? profiler->Now() : 0;
  context.workspace = slots[0] + instruction.workspace;
  const int threads = context.threads;
  if (threads > 1) {
    // A share of a loop's rows has that share of the work.
    const auto [begin, end, parts] = context.rows;
    const int64_t width = CeilDiv(instruction.width * (end - begin), parts);
    context.threads = static_cast<int>(std::min<int64_t>(threads, width));
  }
  try {
    context.Flush(instruction.compiled->flushes);
    instruction.kernel->Run({slots, instruction.addresses.data()}, context);
  } catch (const Error& reason) {
    Report(reason, instruction, context);
  }
  context.threads = threads;
  if (profiler != nullptr) {
    if (context.run.stream != nullptr) context.run.stream->Wait();
    profiler->Record(instruction, context, start);
    context.most_tasks = 1;
  }
  context.Spend(instruction.kernel->needs().nanoseconds);
}

void BlockExecutor::RunPart(const Schedule& schedule, std::byte* const* slots,
                            RunContext& context) const {
  if (schedule.tasks.empty() || context.threads == 1) {
    for (int index = schedule.begin; index < schedule.end; ++index)
      RunInstruction(plan_.instructions[index], slots, context);
    return;
  }
  GraphJob job(*this, schedule, slots, context);
  context.RunJob(job, job.helpers());
}

}  // namespace oarlock
