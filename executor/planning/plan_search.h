// Compiles a graph and plans its memory. Under "echo" and "auto" it does so for several candidates,
// and chooses by the planner's real peak.
#pragma once

#include <memory>

#include "executor/block_executor.h"
#include "executor/compiler/lower.h"

namespace oarlock {

struct Planned {
  std::shared_ptr<const RuntimeGraph> graph;
  BlockPlan root;
  int threads = 1;
  int64_t fixed_bytes = 0;  // What it takes beside the arena: scratch, constants and fetches.

  int64_t peak_bytes() const { return fixed_bytes + root.arena_bytes; }
};

// `lowered` is what `request` gave. Fails if the strategy has a budget that cannot be met.
Planned SearchPlans(const LowerRequest& request, const Lowered& lowered);

}  // namespace oarlock
