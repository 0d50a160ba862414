// Runs one block of a runtime graph: the root, or as a nested executor the step block of a loop.
// It is immutable and holds only offsets. All state of a run is in the frame that it is given.
#pragma once

#include <memory>
#include <vector>

#include "executor/compiler/ir/runtime_graph.h"
#include "executor/planning/schedule.h"
#include "executor/runtime/run_context.h"

namespace oarlock {

struct BlockPlan;

struct Instruction {
  const Compiled* compiled = nullptr;
  const Kernel* kernel = nullptr;
  std::vector<const Var*> buffers;  // The kernel's: those that it reads, then those that it writes.
  size_t reads = 0;
  std::vector<Address> addresses;  // Of the buffers.
  int64_t workspace = 0;           // The offset of its workspace in the arena.
  // The plans of its blocks. For a DynamicCall these are the plans for the first shapes, or null
  // for a block that has none.
  std::vector<const BlockPlan*> blocks;
  std::vector<int> after;  // The instructions that it depends on.
  int width = 1;           // The most threads that it uses.
};

struct BlockPlan {
  std::vector<Instruction> instructions;
  // Slot 0 is the arena. The others are buffers that the block's caller provides.
  std::vector<const Var*> slots;
  std::vector<int> param_slots;
  std::vector<int> result_slots;  // A result that is written over its param has the param's slot.
  // Persistables are written only in `after_commit`, which can neither fail nor be interrupted.
  Schedule before_commit;
  Schedule after_commit;
  int64_t counters = 0;  // Where in the arena the dependency scheduler keeps its state.
  int64_t arena_bytes = 0;
  int64_t lower_bound_bytes = 0;
  Ints live_bytes;      // The arena's live bytes during each instruction.
  Kernel::Needs needs;  // Totals for the whole block, whose workspace is the arena.
  // What the planner adds to the runtime graph: loops' kernels, and the copies that commit.
  std::vector<std::unique_ptr<Compiled>> additions;
};

class BlockExecutor {
 public:
  explicit BlockExecutor(BlockPlan plan) : plan_(std::move(plan)) {}

  const BlockPlan& plan() const { return plan_; }

  // `slots` is the frame: an address for each of the plan's slots.
  void Run(std::byte* const* slots, RunContext& context) const {
    RunPart(plan_.before_commit, slots, context);
    if (plan_.after_commit.begin == plan_.after_commit.end) return;
    context.run.Commit();
    RunPart(plan_.after_commit, slots, context);
  }

  // The bytes of state that the dependency scheduler needs.
  static int64_t CounterBytes(const Schedule& schedule);

 private:
  class GraphJob;

  void RunPart(const Schedule& schedule, std::byte* const* slots, RunContext& context) const;
  void RunInstruction(const Instruction& instruction, std::byte* const* slots,
                      RunContext& context) const;

  BlockPlan plan_;
};

// Turns a kernel's error into one that names the op, and the step of the loop around it; see
// RunContext.
Error BlameStep(const Error& reason, const Op& op, int64_t step, int64_t segment_start);

}  // namespace oarlock
