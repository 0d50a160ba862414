// Recomputation trades time for memory. For each region it lists the forward values (tape.h),
// decides which to keep (choose.h), and has backward compute the others again (rewrite.h):
//
//   a = product(x, w)               a = product(x, w)
//   b = tanh(a)                     b = tanh(a)
//   ...                     =>      ...
//   da = f(a, b)                    b2 = tanh(a)
//                                   da = f(a, b2)
#include "executor/compiler/recompute/recompute.h"

#include <algorithm>

#include "executor/compiler/passes.h"
#include "executor/compiler/recompute/checkpoints.h"
#include "executor/compiler/recompute/rewrite.h"

namespace oarlock {
namespace {

bool IsIdle(const Graph& graph, const Pricing& pricing) {
  const auto is_forced = [](const Node& node) { return node.source->force_mirroring == true; };
  return pricing.policy != Recompute::kMirror && !pricing.IsCostBased() &&
         std::ranges::none_of(graph.root().nodes,
                              [&](const Node* node) { return AnyNode(*node, is_forced); });
}

// Chooses decisions and applies them. Returns whether they change how backward gets any value.
bool Apply(Graph& graph, const Tape& tape, const Pricing& pricing) {
  const Decisions decisions = ChooseDecisions(tape, pricing);
  bool changes = false;
  for (int index = 0; index < tape.size(); ++index) {
    const Tape::Entry& entry = tape.entries()[index];
    const bool early = entry.repeatable && entry.value->producer->early;
    changes |= decisions[index] == Decision::kRecomputed   ? !early
               : decisions[index] == Decision::kKeptAsBits ? entry.needed
                                                           : early;
  }
  Rewrite(graph, tape, decisions);
  return changes;
}

int LoopDepth(const Region& region) {
  int depth = 0;
  for (const Node* node : region.nodes) {
    if (node->body != nullptr) depth = std::max(depth, 1 + LoopDepth(*node->body));
  }
  return depth;
}

// Recomputes in the gradient loops that are nested `depth` levels inside `around`.
bool RecomputeAtDepth(Graph& graph, const ForwardBackward& around, int depth,
                      const Pricing& pricing) {
  const auto kept_anyway =
      depth == 1 ? around.KeptAnyway() : std::unordered_set<const GraphValue*>();
  bool changes = false;
  for (const Node* node : std::vector(around.backward->nodes)) {
    Region* body = node->body;
    if (body == nullptr) continue;
    body->forward = body->gradient_of;
    const ForwardBackward passes{body->forward, body, &around};
    if (depth > 1) {
      changes |= RecomputeAtDepth(graph, passes, depth - 1, pricing);
    } else if (body->forward != nullptr && body->segments.length == 0 && body->steps > 0) {
      if (pricing.IsCostBased()) OfferMasks(graph, passes);
      changes |= Apply(graph, Tape(passes, kept_anyway), pricing);
    }
  }
  return changes;
}

bool RecomputeInClosed(Graph& graph, Region& region, const Pricing& pricing) {
  if (pricing.IsCostBased()) OfferMasks(graph, {&region, &region});
  return Apply(graph, Tape(region), pricing);
}

// Calls `change` on each closed region but the root. Returns whether any call returned true.
template <class Change>
bool ChangeBlocks(Graph& graph, const Change& change) {
  const std::vector<Region*> regions = graph.ClosedRegions();
  bool changes = false;
  for (Region* block : std::span(regions).subspan(1)) changes |= change(*block);
  if (regions.size() > 1) RemoveDeadCode(graph);
  return changes;
}

}  // namespace

bool RecomputeInLoops(Graph& graph, const Pricing& pricing) {
  if (IsIdle(graph, pricing)) return false;
  bool changes = false;
  int deepest = 0;
  for (const Region* region : graph.ClosedRegions())
    deepest = std::max(deepest, LoopDepth(*region));
  // Inner loops first, since they change what the steps around them need.
  for (int depth = deepest; depth > 0; --depth) {
    for (Region* region : graph.ClosedRegions())
      changes |= RecomputeAtDepth(graph, {region, region}, depth, pricing);
    KeepForBackward(graph);
    RemoveDeadCode(graph);
  }
  return changes;
}

bool RecomputeInBlocks(Graph& graph, const Pricing& pricing) {
  if (IsIdle(graph, pricing)) return false;
  return ChangeBlocks(graph,
                      [&](Region& block) { return RecomputeInClosed(graph, block, pricing); });
}

bool ShrinkBlocks(Graph& graph, bool fused) {
  return ChangeBlocks(graph, [&](Region& block) {
    OfferMasks(graph, {&block, &block});
    const Tape tape(block);
    const std::vector<Decisions> smallest = FindTradeOffs(tape, fused, 1);
    Rewrite(graph, tape, smallest.empty() ? ChooseDecisions(tape, {}) : smallest.front());
    return !smallest.empty();
  });
}

bool RecomputeInRoot(Graph& graph, const Pricing& pricing) {
  if (IsIdle(graph, pricing)) return false;
  const bool changes = RecomputeInClosed(graph, graph.root(), pricing);
  RemoveDeadCode(graph);
  return changes;
}

void RecomputeInRoot(Graph& graph, const Decisions& decisions) {
  Rewrite(graph, Tape(graph.root()), decisions);
  RemoveDeadCode(graph);
}

}  // namespace oarlock
