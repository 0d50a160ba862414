// Plans a runtime graph: what is updated in place, where each buffer lies, and what waits for what.
#pragma once

#include "executor/block_executor.h"
#include "executor/strategy.h"

namespace oarlock {

// The graph must outlive the plan.
BlockPlan PlanRoot(const RuntimeGraph& graph, const BuildStrategy& strategy, int threads);

}  // namespace oarlock
