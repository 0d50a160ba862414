#include "executor/compiler/recompute/candidates.h"

#include <algorithm>
#include <utility>

#include "executor/compiler/compile.h"
#include "executor/compiler/ir/copier.h"
#include "executor/compiler/recompute/checkpoints.h"
#include "executor/compiler/recompute/recompute.h"
#include "executor/compiler/recompute/rewrite.h"
#include "executor/compiler/recompute/segments.h"

namespace oarlock {
namespace {

// Two prices for recomputing within a step. The first recomputes only short chains of arithmetic.
// The second recomputes everything from the step's states and inputs.
constexpr Pricing kRecomputeLittle = {Recompute::kAuto, 2};
constexpr Pricing kRecomputeAll = {Recompute::kAuto, 0.004};

// Each candidate is compiled in full, so a large graph gets fewer: the number of trade-offs is this
// divided by the graph's number of values, clamped to the two bounds below.
constexpr int64_t kValuesToCompile = 28'000;
constexpr int64_t kFewestTradeOffs = 4;
constexpr int64_t kMostTradeOffs = 16;

// The lengths of the segments at each level, for each way to cut a loop of so many steps.
std::vector<Ints> Segmentations(int64_t steps) {
  std::vector<Ints> ways;
  // A step keeps several times the bytes of its states, so the best segment length is below the
  // square root of the number of steps.
  constexpr int64_t kBelowSquareRoot = 4;
  for (int64_t length = CeilDiv(steps, 2); length >= 2;
       length = length == 2 ? 0 : CeilDiv(length, 2)) {
    ways.push_back({length});
    if (length * kBelowSquareRoot < steps / (length * kBelowSquareRoot)) break;
  }
  // With a fixed number of segments at each level, memory grows with the logarithm of the number of
  // steps. A level costs about as much as eight kept states, so fewer than eight segments gain
  // nothing.
  for (const int64_t branching : {32, 8}) {
    Ints lengths = {branching / kBelowSquareRoot};
    while (lengths.front() * branching * 2 <= steps)
      lengths.insert(lengths.begin(), lengths.front() * branching);
    if (lengths.size() > 1) ways.push_back(lengths);
  }
  return ways;
}

}  // namespace

Candidates::Candidates(Graph& graph, const BuildStrategy& strategy, bool budget)
    : prepared_(graph), strategy_(strategy), budget_(budget) {
  Prepare(graph, strategy);
  std::unique_ptr<Graph> optimized = CopyGraph(graph);
  OptimizeLoops(*optimized, strategy);
  optimized_ = std::move(optimized);

  const Pricing plain{strategy.policy(), kNoPrice};
  std::unique_ptr<Graph> first = CopyGraph(*optimized_);
  RecomputeInLoops(*first, plain);
  RecomputeInBlocks(*first, plain);
  RecomputeInRoot(*first, plain);
  list_.push_back({std::move(first)});
}

int Candidates::count() {
  if (std::exchange(complete_, true)) return static_cast<int>(list_.size());
  if (budget_) {
    AddBudgeted();
  } else if (strategy_.policy() == Recompute::kEcho) {
    AddCut({Recompute::kEcho});
  } else {
    for (const double price : {8.0, 2.0, kEchoPrice}) AddCut({Recompute::kAuto, price});
  }
  return static_cast<int>(list_.size());
}

std::unique_ptr<RuntimeGraph> Candidates::Compile(int number) {
  if (number > 0) count();
  const auto& [graph, decisions] = list_[number];
  if (!decisions) return Generate(*graph, strategy_);
  const std::unique_ptr<Graph> copy = CopyGraph(*graph);
  RecomputeInRoot(*copy, *decisions);
  return Generate(*copy, strategy_);
}

// Adds up to two candidates for this pricing. One applies the minimum cut everywhere. The other
// applies it only in loops and blocks, since at the root it may raise the peak.
void Candidates::AddCut(const Pricing& pricing) {
  std::unique_ptr<Graph> graph = CopyGraph(*optimized_);
  const bool in_loops = RecomputeInLoops(*graph, pricing);
  if (RecomputeInBlocks(*graph, pricing) || in_loops) {
    std::unique_ptr<Graph> loops_alone = CopyGraph(*graph);
    RecomputeInRoot(*loops_alone, Pricing{pricing.policy, kNoPrice});
    list_.push_back({std::move(loops_alone)});
  }
  if (RecomputeInRoot(*graph, pricing)) list_.push_back({std::move(graph)});
}

void Candidates::AddBudgeted() {
  const auto add_each = [&](const Graph& optimized, std::initializer_list<Pricing> in_loops,
                            int64_t most) {
    for (const Pricing& pricing : in_loops) {
      std::unique_ptr<Graph> graph = CopyGraph(optimized);
      if (!RecomputeInLoops(*graph, pricing) && pricing.IsCostBased()) continue;
      if (graph->ClosedRegions().size() > 1) {
        std::unique_ptr<Graph> shrunk = CopyGraph(*graph);
        if (ShrinkBlocks(*shrunk, strategy_.enable_fusion))
          AddTradeOffs(std::move(shrunk), static_cast<int>(most));
        RecomputeInBlocks(*graph, kRecomputeLittle);
      }
      AddTradeOffs(std::move(graph), static_cast<int>(most));
    }
  };
  add_each(*optimized_, {{}, kRecomputeLittle, kRecomputeAll},
           std::clamp(kValuesToCompile / (list_[0].graph->value_count() + 1), kFewestTradeOffs,
                      kMostTradeOffs));
  for (const Ints& lengths : Segmentations(LongestCuttableLoop(prepared_))) {
    const std::unique_ptr<Graph> graph = CopyGraph(prepared_);
    CutIntoSegments(*graph, lengths);
    OptimizeLoops(*graph, strategy_);
    add_each(*graph, {{}, kRecomputeLittle}, 1);
  }
}

void Candidates::AddTradeOffs(std::unique_ptr<Graph> graph, int most) {
  // Without fusion, instructions must run in the program's order, so updates cannot move.
  if (strategy_.enable_fusion) UpdateEarly(*graph);
  OfferMasks(*graph, {&graph->root(), &graph->root()});
  const Tape tape(graph->root());
  const SharedGraph shared = std::move(graph);
  list_.push_back({shared, ChooseDecisions(tape, {})});
  for (Decisions& decisions : FindTradeOffs(tape, strategy_.enable_fusion, most))
    list_.push_back({shared, std::move(decisions)});
}

}  // namespace oarlock
