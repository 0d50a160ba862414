#include "executor/compiler/compile.h"

#include <algorithm>
#include <utility>

#include "executor/compiler/copier.h"
#include "executor/compiler/passes.h"
#include "executor/compiler/recompute/recompute.h"

namespace oarlock {
namespace {

struct Pass {
  void (*run)(Graph&);
  bool optional = true;
  bool for_loops = true;
};

bool HasLoops(const Graph& graph) {
  return std::ranges::any_of(graph.root().nodes,
                             [](const Node* node) { return node->body != nullptr; });
}

void RunPasses(Graph& graph, const BuildStrategy& strategy, std::initializer_list<Pass> passes) {
  const bool has_loops = HasLoops(graph);
  for (const Pass& pass : passes) {
    if ((pass.optional && !strategy.enable_fusion) || (pass.for_loops && !has_loops)) continue;
    pass.run(graph);
    RemoveDeadCode(graph);
  }
}

}  // namespace

void Prepare(Graph& graph, const BuildStrategy& strategy) {
  RemoveDeadCode(graph);
  RunPasses(graph, strategy,
            {{.run = Simplify, .for_loops = false}, {HoistInvariants}, {SplitProducts}});
}

void OptimizeLoops(Graph& graph, const BuildStrategy& strategy) {
  RunPasses(
      graph, strategy,
      {{.run = KeepForBackward, .optional = false},
       {SinkSums},
       {Simplify},
       {.run = SplitLongSums, .for_loops = false},
       // What leaves a loop depends on the fetch list, so from here on nothing may round anew.
       {BatchOverTime},
       {HoistInvariants},
       {SimplifyExactly}});
}

std::unique_ptr<RuntimeGraph> Generate(const Graph& graph, const BuildStrategy& strategy) {
  std::unique_ptr<Graph> copy;  // Other candidates for recomputation may start from `graph`.
  if (strategy.enable_fusion && HasLoops(graph)) {
    copy = CopyGraph(graph);
    RunPasses(*copy, strategy, {{ShareHistories}});
  }
  CallGraph calls = AssignBuffers(copy != nullptr ? *copy : graph, strategy.enable_fusion);
  if (strategy.enable_fusion && CurrentFlags().cpu_isa != "reference") {
    if (graph.device == Device::kCpu) {
      FindScalarLoops(calls);
      if (strategy.precompute) Precompute(calls);
      PackWeights(calls);
    }
    Fuse(calls);
  }
  Activations activations = ListActivations(calls);
  std::unique_ptr<RuntimeGraph> runtime = MakeRuntimeGraph(std::move(calls));
  runtime->activations = std::move(activations);
  runtime->repeats = graph.repeats;
  return runtime;
}

std::unique_ptr<RuntimeGraph> Compile(Graph& graph, const BuildStrategy& strategy) {
  Prepare(graph, strategy);
  OptimizeLoops(graph, strategy);
  const Terms terms{strategy.policy()};
  RecomputeInLoops(graph, terms);
  RecomputeInRoot(graph, terms);
  return Generate(graph, strategy);
}

}  // namespace oarlock
