// A block of a DynamicCall, as a nested executor with a plan for each set of shapes that it is
// called with. The first is made with the plan around it. The others are made when a run meets
// them, and lie in the executor's cache.
#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "executor/runtime/staged_run.h"

namespace oarlock {

// A buffer that may start in the arena, with the size that the plan foresaw, and moves to the heap
// if a run needs more.
class GrowingBuffer {
 public:
  GrowingBuffer() = default;
  GrowingBuffer(std::byte* data, int64_t bytes) : data_(data), bytes_(bytes) {}

  // Grows the buffer to at least `bytes`, and returns it. Its contents may be lost.
  std::byte* Reserve(int64_t bytes, const RunContext& context);
  std::byte* data() const { return data_; }

 private:
  std::byte* data_ = nullptr;
  int64_t bytes_ = -1;
  std::shared_ptr<std::byte> heap_;
};

class Subroutine {
 public:
  // `outer` is the key of the plan around it.
  Subroutine(std::shared_ptr<const Closure> closure, std::span<const TensorType> params,
             const PlanKey& outer);

  const PlanKey& key() const { return key_; }  // That of first().
  const Closure& closure() const { return *key_.closure; }
  // The first stage for the first shapes, or null if the block is invalid for them. That is an
  // error only in a run that calls the block with those shapes.
  const std::shared_ptr<const Plan>& first() const { return first_; }

 private:
  PlanKey key_;
  std::shared_ptr<const Plan> first_;
};

// The bytes of a frame for one of a subroutine's plans.
int64_t SubroutineFrameBytes(const Plan& plan);

// One for each closure of a call.
using Subroutines = std::deque<Subroutine>;

// Calls a subroutine any number of times, from one thread.
class SubroutineCaller final : StagedRun {
 public:
  // `arguments` has the addresses of the params and the captures. The caller may change them
  // between Prepare and Finish, and from call to call.
  SubroutineCaller(const Subroutine& block, std::byte* const* arguments, GrowingBuffer frame,
                   RunContext& context);

  // Runs all stages but the last for params of these types, and returns the plan of the last.
  const Plan& Prepare(std::span<const TensorType> params, int64_t step);
  // Runs that stage, whose results go to these addresses.
  void Finish(std::span<std::byte* const> results, UndoLog* undo = nullptr);

 private:
  std::vector<Tensor> RunEarlyStage(const std::shared_ptr<const Plan>& plan) override;
  void BeforePlanning() override;
  void RunPlan(const Plan& plan, std::span<std::byte* const> results, UndoLog* undo);

  const Subroutine& block_;
  std::byte* const* arguments_;
  GrowingBuffer frame_;
  RunContext& context_;
  PlanKey key_;
  int64_t step_ = -1;
  std::shared_ptr<const Plan> last_;
  std::vector<std::byte*> spare_;
};

}  // namespace oarlock
