// Takes a run through the stages of a program or of a closure; see compiler/lowering/stages.h.
//
// It follows cached plans for as long as the sizes are ones that it has met. At the first that is
// new it lowers the program once, and plans and runs each further stage as lowering reaches its
// end.
#pragma once

#include <memory>
#include <vector>

#include "executor/runtime/plan_cache.h"

namespace oarlock {

class StagedRun {
 public:
  explicit StagedRun(PlanCache& cache) : cache_(cache) {}
  StagedRun(const StagedRun&) = delete;
  StagedRun& operator=(const StagedRun&) = delete;
  virtual ~StagedRun() = default;

  // Runs all stages but the last, and returns the plan of that one. `key` is that of the first
  // stage, and `first` its plan, if the caller has it.
  std::shared_ptr<const Plan> ToLastStage(const PlanKey& key,
                                          std::shared_ptr<const Plan> first = nullptr);

 protected:
  // Runs a plan that computes sizes, and returns its fetches. The first must be in host memory.
  virtual std::vector<Tensor> RunEarlyStage(const std::shared_ptr<const Plan>& plan) = 0;
  // Called before plans are made, and so before the cache may drop others.
  virtual void BeforePlanning() {}
  // One of Plan::takes.
  const Tensor& Handed(int number) const { return handed_[number]; }

 private:
  const Tensor& Advance(const std::shared_ptr<const Plan>& plan, PlanKey& key);

  PlanCache& cache_;
  std::vector<Tensor> sizes_;
  std::vector<Tensor> handed_;
};

// Plans the first stage for the key, and runs nothing.
std::shared_ptr<const Plan> PlanFirstStage(const PlanKey& key);

}  // namespace oarlock
