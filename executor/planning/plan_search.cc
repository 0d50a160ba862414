// Candidates are judged on one thread, so that the choice, and with it the rounding, is the same on
// any number. Each further thread needs a little memory, and the plan gets as many as fit.
#include "executor/planning/plan_search.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "executor/compiler/compile.h"
#include "executor/compiler/recompute/candidates.h"
#include "executor/planning/planner.h"
#include "framework/log.h"
#include "framework/program/scheduling_costs.h"

namespace oarlock {
namespace {

constexpr int64_t kNoLimit = std::numeric_limits<int64_t>::max();
// "auto" without a budget may add this share to the estimated time.
constexpr double kNextToNoTime = 0.05;

// The peak plus a margin, which a choice under a budget leaves for more threads.
int64_t WithMargin(int64_t peak) { return peak + peak / 16; }

// Whether the plan should run on several threads. What other threads compute has to come back from
// their caches, which the estimates leave out. In a short run that is mostly serial this costs more
// than the threads save: measured on two Zen 3 cores with no cache in common, where a line takes
// 220 ns.
//
// `is_predictor` is set for a predictor. Its layers each write over memory that another core has
// just read, so a network of small layers is faster on one thread.
bool PaysForThreads(const BlockPlan& plan, bool is_predictor) {
  const double saved =
      plan.needs.nanoseconds - plan.before_commit.nanoseconds - plan.after_commit.nanoseconds;
  const auto layers = std::ranges::count_if(plan.instructions, [&](const Instruction& layer) {
    return is_predictor && layer.kernel->needs().uses_threads;
  });
  return saved <= 0 || saved - scheduling::kLayerNanoseconds * static_cast<double>(layers) >=
                           std::min(scheduling::kLeastShareSaved * plan.needs.nanoseconds,
                                    scheduling::kAlwaysWorthNanoseconds);
}

using SharedRuntimeGraph = std::shared_ptr<const RuntimeGraph>;

// Places and schedules the runtime graphs that are made from one graph.
class MemoryPlanner {
 public:
  MemoryPlanner(const PlanKey& key, const Stage& stage)
      : strategy_(key.strategy), subroutines_(key) {
    const Graph& source = *stage.graph;
    const auto& results = source.root().results;
    for (int i = 0; key.closure != nullptr && !stage.computes_sizes && i < key.closure->states;
         ++i) {
      if (TensorType(*results[i]) == TensorType(*source.root().params[i]))
        states_.emplace_back(i, i);
    }
    for (const GraphValue* fetch : std::span(results).first(results.size() - source.written.size()))
      fetch_bytes_ += fetch->Bytes();
  }

  Planned Run(const SharedRuntimeGraph& graph, Parallelism parallelism) {
    Planned planned{
        graph,
        Timed("PlanRoot",
              [&] { return PlanRoot(*graph, strategy_, parallelism, subroutines_, states_); }),
        parallelism.threads};
    if (planned.threads > 1 && !PaysForThreads(planned.root, strategy_.precompute))
      return Run(graph, {});
    planned.fixed_bytes =
        fetch_bytes_ + RoundUp(planned.root.needs.scratch_bytes, kAlignment) * planned.threads;
    for (const Var* var : planned.root.slots)
      planned.fixed_bytes += var != nullptr && var->known ? var->Bytes() : 0;
    return planned;
  }

 private:
  const BuildStrategy& strategy_;
  SubroutineCache subroutines_;
  std::vector<std::pair<int, int>> states_;  // Those of a loop's closure that keep their shapes.
  int64_t fetch_bytes_ = 0;
};

class Search {
 public:
  Search(const PlanKey& key, const Stage& stage)
      : strategy_(key.strategy),
        threads_(key.threads),
        planner_(key, stage),
        candidates_(*stage.graph, strategy_, strategy_.memory_budget.has_value()) {}

  Planned WithoutBudget() {
    if (candidates_.count() == 1) return Fit({0, candidates_.Compile(0)}, kNoLimit);
    const Measured plain = Measure(0);
    Measured best = plain;
    for (int number = 1; number < candidates_.count(); ++number) {
      Measured other = Measure(number);
      const bool quick = other.nanoseconds <= (1 + kNextToNoTime) * plain.nanoseconds;
      if (other.peak < best.peak && (quick || strategy_.policy() == Recompute::kEcho))
        best = std::move(other);
    }
    Planned planned = Fit(plain, kNoLimit);
    return best.number == 0 ? std::move(planned) : Fit(best, planned.peak_bytes());
  }

  Planned Within(int64_t budget) {
    const Measured plain = Measure(0);
    if (plain.peak <= budget) return Fit(plain, budget);
    const std::vector<Measured> front = ParetoFront(plain);
    if (front.front().peak > budget) {
      Fail(ErrorKind::kValue, "memory_budget: ", budget,
           " bytes are too few. The smallest budget that can be met for these shapes is ",
           front.front().peak, " bytes; without recomputation it is ", plain.peak, ".");
    }
    size_t chosen = 0;
    while (WithMargin(front[chosen + 1].peak) <= budget) ++chosen;
    // Stay within the next candidate's peak, so that a smaller budget never gives a larger peak.
    return Fit(front[chosen], std::min(budget, front[chosen + 1].peak));
  }

 private:
  struct Measured {
    int number;
    SharedRuntimeGraph graph = nullptr;
    int64_t peak = 0;
    double nanoseconds = 0;
  };

  Measured Measure(int number) {
    const SharedRuntimeGraph graph = candidates_.Compile(number);
    const Planned planned = planner_.Run(graph, {});
    return {number, graph, planned.peak_bytes(), planned.root.needs.nanoseconds};
  }

  // The candidates that are worth having, from the smallest to the plain one. Each is faster than
  // the one before, and its peak leaves that one its margin for threads.
  std::vector<Measured> ParetoFront(const Measured& plain) {
    std::vector<Measured> all;
    for (int number = 1; number < candidates_.count(); ++number) {
      if (Measured measured = Measure(number); measured.peak < plain.peak)
        all.push_back(std::move(measured));
    }
    std::ranges::stable_sort(all, {}, [](const Measured& measured) {
      return std::pair(measured.peak, measured.nanoseconds);
    });
    std::vector<Measured> front;
    for (Measured& measured : all) {
      if (front.empty() || (measured.peak >= WithMargin(front.back().peak) &&
                            measured.nanoseconds < front.back().nanoseconds &&
                            WithMargin(measured.peak) <= plain.peak))
        front.push_back(std::move(measured));
    }
    front.push_back(plain);
    return front;
  }

  // Plans the candidate with as much parallelism as fits in `limit` bytes, or else for one thread.
  Planned Fit(const Measured& measured, int64_t limit) {
    for (Parallelism parallelism{threads_};;) {
      Planned planned = planner_.Run(measured.graph, parallelism);
      if (planned.peak_bytes() <= limit || parallelism.threads == 1) return planned;
      if (!std::exchange(parallelism.separate_branches, false))
        parallelism.threads = parallelism.threads * 3 / 4;
    }
  }

  const BuildStrategy& strategy_;
  int threads_;
  MemoryPlanner planner_;
  Candidates candidates_;
};

}  // namespace

Planned SearchPlans(const PlanKey& key, const Stage& stage) {
  const BuildStrategy& strategy = key.strategy;
  if (!Pricing{strategy.policy()}.IsCostBased())
    return MemoryPlanner(key, stage).Run(Compile(*stage.graph, strategy), {key.threads});
  if (!strategy.memory_budget) return Search(key, stage).WithoutBudget();
  if (stage.unbounded != nullptr) {
    throw Blame(
        {ErrorKind::kValue,
         "a memory_budget cannot be kept, since the memory that this op takes depends on data"},
        *stage.unbounded);
  }
  return Search(key, stage).Within(*strategy.memory_budget);
}

}  // namespace oarlock
