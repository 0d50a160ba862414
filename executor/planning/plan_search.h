// Compiles a graph and plans its memory. Under "echo" and "auto" it does so for several candidates,
// and chooses by the planner's real peak.
#pragma once

#include <memory>

#include "executor/compiler/lowering/lower.h"
#include "executor/planning/plan.h"

namespace oarlock {

struct Planned {
  std::shared_ptr<const RuntimeGraph> graph;
  BlockPlan root;
  int threads = 1;
  int64_t fixed_bytes = 0;  // Memory besides the arena: scratch, constants and fetches.

  int64_t peak_bytes() const { return fixed_bytes + root.arena_bytes; }
};

// `stage` is the result of lowering `key`. Fails if the strategy has a budget that cannot be met.
Planned SearchPlans(const PlanKey& key, const Stage& stage);

}  // namespace oarlock
