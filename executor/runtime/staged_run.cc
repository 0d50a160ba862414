#include "executor/runtime/staged_run.h"

#include <iterator>
#include <utility>

#include "executor/report/plan_log.h"
#include "framework/log.h"
#include "framework/platform/float_mode.h"

namespace oarlock {
namespace {

LowerRequest RequestFor(const PlanKey& key) {
  return {key.pruned->analysis, key.strategy, key.spec, key.closure.get()};
}

// `stopwatch` has run since the stage's lowering began.
std::shared_ptr<const Plan> PlanStage(const PlanKey& key, Stage stage, const Stopwatch& stopwatch,
                                      PlanCache* cache) {
  if (IsLogged(LogLevel::kDebug))
    LogLine(LogLevel::kDebug, "pass Lower took ", stopwatch.Elapsed());
  auto plan = std::make_shared<const Plan>(key, std::move(stage));
  if (IsLogged(LogLevel::kInfo)) {
    LogPlan(*plan,
            WhyNoPlan(key, cache != nullptr ? cache->Plans()
                                            : std::vector<std::shared_ptr<const Plan>>()),
            stopwatch);
  }
  if (cache != nullptr) cache->Add(plan);
  return plan;
}

}  // namespace

// Runs an early stage, makes `key` that of the next one, and returns the sizes.
const Tensor& StagedRun::Advance(const std::shared_ptr<const Plan>& plan, PlanKey& key) {
  std::vector<Tensor> fetched = RunEarlyStage(plan);
  handed_.insert(handed_.end(), std::make_move_iterator(fetched.begin() + 1),
                 std::make_move_iterator(fetched.end()));
  for (const int number : plan->releases) handed_[number] = {};
  key.previous_stage = plan->id();
  key.sizes = fetched.front();
  return sizes_.emplace_back(std::move(fetched.front()));
}

std::shared_ptr<const Plan> StagedRun::ToLastStage(const PlanKey& first_key,
                                                   std::shared_ptr<const Plan> first) {
  sizes_.clear();
  handed_.clear();
  std::shared_ptr<const Plan> plan = first != nullptr ? std::move(first) : cache_.Find(first_key);
  if (plan != nullptr && !plan->computes_sizes) return plan;
  PlanKey key = first_key;
  for (; plan != nullptr; plan = cache_.Find(key)) {
    if (!plan->computes_sizes) return plan;
    Advance(plan, key);
  }

  BeforePlanning();
  const FloatMode standard;  // The last kernel may have left another floating-point mode.
  Stopwatch stopwatch;
  LowerRequest request = RequestFor(first_key);
  request.sizes = sizes_;
  request.run_stage = [&](Stage stage) {
    const Tensor sizes = [&] {
      const FloatMode restored;
      return Advance(PlanStage(key, std::move(stage), stopwatch, &cache_), key);
    }();
    BeforePlanning();
    stopwatch = {};
    return sizes;
  };
  Stage last = Lower(request);
  return PlanStage(key, std::move(last), stopwatch, &cache_);
}

std::shared_ptr<const Plan> PlanFirstStage(const PlanKey& key) {
  struct Cut {
    std::shared_ptr<const Plan> plan;
  };
  const Stopwatch stopwatch;
  LowerRequest request = RequestFor(key);
  request.run_stage = [&](Stage stage) -> Tensor {
    throw Cut{PlanStage(key, std::move(stage), stopwatch, nullptr)};
  };
  try {
    return PlanStage(key, Lower(request), stopwatch, nullptr);
  } catch (const Cut& cut) {
    return cut.plan;
  }
}

}  // namespace oarlock
