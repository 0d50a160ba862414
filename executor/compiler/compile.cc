#include "executor/compiler/compile.h"

#include <algorithm>
#include <array>
#include <utility>

#include "executor/compiler/passes.h"

namespace oarlock {
namespace {

struct Pass {
  void (*run)(Graph&);
  bool optional = true;
  bool for_loops = true;
};

// Each is followed by RemoveDeadCode.
constexpr std::array kPasses = {
    Pass{.run = Simplify, .for_loops = false},
    Pass{HoistInvariants},
    Pass{SplitProducts},
    Pass{.run = KeepForBackward, .optional = false},
    Pass{SinkSums},
    Pass{BatchOverTime},
    Pass{HoistInvariants},
    Pass{Simplify},
};

}  // namespace

std::unique_ptr<RuntimeGraph> Compile(Graph& graph, const BuildStrategy& strategy) {
  RemoveDeadCode(graph);
  const auto& nodes = graph.root().nodes;
  const bool has_loops = std::any_of(nodes.begin(), nodes.end(),
                                     [](const Node* node) { return node->body != nullptr; });
  for (const Pass& pass : kPasses) {
    if ((pass.optional && !strategy.enable_fusion) || (pass.for_loops && !has_loops)) continue;
    pass.run(graph);
    RemoveDeadCode(graph);
  }
  CallGraph calls = AssignBuffers(graph, strategy.enable_fusion);
  if (strategy.enable_fusion && CurrentFlags().cpu_isa != "reference") {
    FindScalarLoops(calls);
    PackWeights(calls);
    Fuse(calls);
  }
  return MakeRuntimeGraph(std::move(calls));
}

}  // namespace oarlock
