#include "executor/compiler/compile.h"

#include <algorithm>
#include <utility>

#include "executor/compiler/ir/copier.h"
#include "executor/compiler/passes.h"
#include "executor/compiler/recompute/recompute.h"
#include "executor/device.h"
#include "framework/log.h"

namespace oarlock {
namespace {

// What a graph must contain for a pass to run on it.
enum class Needs : uint8_t { kNothing, kStaticRnn, kBlocks, kEither, kRepeatedLoops };

struct Pass {
  const char* name;
  void (*run)(Graph&);
  Needs needs = Needs::kStaticRnn;
  bool optional = true;  // It runs only with enable_fusion.
};

bool Has(const Graph& graph, Needs needs) {
  const auto matches = [&](const Node& node) {
    // Backward writes a loop that is no gradient loop only to repeat one.
    if (needs == Needs::kRepeatedLoops) {
      return node.body != nullptr && node.source->role == Role::kBackward &&
             node.source->body != nullptr && node.source->body->forward == nullptr;
    }
    return (needs != Needs::kStaticRnn && !node.blocks.empty()) ||
           (needs != Needs::kBlocks && node.body != nullptr);
  };
  return needs == Needs::kNothing || std::ranges::any_of(graph.root().nodes, [&](const Node* node) {
           return AnyNode(*node, matches);
         });
}

void RunPasses(Graph& graph, const BuildStrategy& strategy, std::initializer_list<Pass> passes) {
  const bool has_static_rnn = Has(graph, Needs::kStaticRnn);
  for (const Pass& pass : passes) {
    if (pass.optional && !strategy.enable_fusion) continue;
    if (pass.needs == Needs::kStaticRnn ? !has_static_rnn : !Has(graph, pass.needs)) continue;
    Timed(pass.name, [&] {
      pass.run(graph);
      RemoveDeadCode(graph);
    });
    LogLine(LogLevel::kTrace, "the graph after ", pass.name, ":\n", graph);
  }
}

}  // namespace

void Prepare(Graph& graph, const BuildStrategy& strategy) {
  Timed("RemoveDeadCode", [&] { RemoveDeadCode(graph); });
  LogLine(LogLevel::kTrace, "the graph after Lower:\n", graph);
  if (!graph.simplified) RunPasses(graph, strategy, {{"Simplify", Simplify, Needs::kNothing}});
  RunPasses(graph, strategy,
            {
                {"HoistInvariants", HoistInvariants},
                {"SplitProducts", SplitProducts},
            });
}

void OptimizeLoops(Graph& graph, const BuildStrategy& strategy) {
  RunPasses(
      graph, strategy,
      {
          {.name = "KeepForBackward", .run = KeepForBackward, .optional = false},
          {"SinkSums", SinkSums},
          {"Simplify", Simplify},
          {"SplitLongSums", SplitLongSums, Needs::kNothing},
          // What leaves a loop depends on the fetch list, so no later pass may change rounding.
          {"BatchLoops", BatchLoops},
          {"SimplifyExactly", SimplifyExactly, Needs::kRepeatedLoops},
          {"MergeLoops", MergeLoops, Needs::kRepeatedLoops},
          {"SimplifyExactly", SimplifyExactly, Needs::kRepeatedLoops},
          {"BatchOverTime", BatchOverTime},
          {"HoistFromWhile", HoistFromWhile, Needs::kBlocks},
          {"HoistInvariants", HoistInvariants},
          {"SimplifyExactly", SimplifyExactly},
          {"DelayUpdates", DelayUpdates, Needs::kEither},
      });
}

std::unique_ptr<RuntimeGraph> Generate(const Graph& graph, const BuildStrategy& strategy) {
  std::unique_ptr<Graph> copy;  // Other candidates for recomputation may start from `graph`.
  if (strategy.enable_fusion && Has(graph, Needs::kStaticRnn)) {
    copy = CopyGraph(graph);
    RunPasses(*copy, strategy, {{"ShareHistories", ShareHistories}});
  }
  CallGraph calls = Timed("AssignBuffers", [&] {
    return AssignBuffers(copy != nullptr ? *copy : graph, strategy.enable_fusion);
  });
  if (strategy.enable_fusion && graph.target.isa != Isa::kReference) {
    BackendOf(graph.target.device).Prepare(calls, strategy);
    Timed("Fuse", [&] { Fuse(calls); });
  }
  LogLine(LogLevel::kTrace, "the calls:\n", calls);
  Activations activations = ListActivations(calls);
  const CompileLayer compile_layer = [&](Graph& layer) { return Compile(layer, strategy); };
  std::unique_ptr<RuntimeGraph> runtime =
      Timed("MakeRuntimeGraph", [&] { return MakeRuntimeGraph(std::move(calls), compile_layer); });
  runtime->activations = std::move(activations);
  runtime->repeats = graph.repeats;
  return runtime;
}

std::unique_ptr<RuntimeGraph> Compile(Graph& graph, const BuildStrategy& strategy) {
  Prepare(graph, strategy);
  OptimizeLoops(graph, strategy);
  const Pricing pricing{strategy.policy()};
  Timed("RecomputeInLoops", [&] { return RecomputeInLoops(graph, pricing); });
  Timed("RecomputeInBlocks", [&] { return RecomputeInBlocks(graph, pricing); });
  Timed("RecomputeInRoot", [&] { return RecomputeInRoot(graph, pricing); });
  return Generate(graph, strategy);
}

}  // namespace oarlock
