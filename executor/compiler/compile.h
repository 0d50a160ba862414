// The compiler, from end to end.
#pragma once

#include <memory>

#include "executor/compiler/ir/graph.h"
#include "executor/compiler/ir/runtime_graph.h"
#include "executor/strategy.h"

namespace oarlock {

// Compiles a graph, recomputing only what the "mirror" policy or force_mirroring demands. The
// policies that weigh memory against time go through executor/planning/plan_search.h.
std::unique_ptr<RuntimeGraph> Compile(Graph& graph, const BuildStrategy& strategy);

// The three phases of Compile, in order. Under a budget, loops are cut into segments after Prepare.
// Recomputation follows OptimizeLoops, when every rewrite that changes rounding has been made and
// no pass is left that would merge a recomputed node with its original.
void Prepare(Graph& graph, const BuildStrategy& strategy);
void OptimizeLoops(Graph& graph, const BuildStrategy& strategy);
std::unique_ptr<RuntimeGraph> Generate(const Graph& graph, const BuildStrategy& strategy);

}  // namespace oarlock
