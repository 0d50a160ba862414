// Plans a runtime graph: what is updated in place, where each buffer lies, and what waits for what.
#pragma once

#include <memory>
#include <unordered_map>

#include "executor/runtime/block_executor.h"
#include "executor/runtime/nested/subroutine.h"
#include "executor/strategy.h"

namespace oarlock {

struct Parallelism {
  int threads = 1;
  // Whether to spend memory so that reuse does not make branches wait for each other.
  bool separate_branches = true;
};

// Plans the blocks of dynamic calls, once for all of the candidates for one key.
class SubroutineCache {
 public:
  explicit SubroutineCache(const PlanKey& outer) : outer_(outer) {}

  std::shared_ptr<const Subroutines> Of(const std::shared_ptr<const DynamicCall>& call);

 private:
  const PlanKey& outer_;
  std::unordered_map<const DynamicCall*, std::shared_ptr<Subroutines>> made_;
};

// The graph must outlive the plan. For the body of a loop, `states` pairs params with the results
// that may overwrite them.
BlockPlan PlanRoot(const RuntimeGraph& graph, const BuildStrategy& strategy,
                   Parallelism parallelism, SubroutineCache& subroutines,
                   const std::vector<std::pair<int, int>>& states = {});

}  // namespace oarlock
