// The state that it takes to run one plan: the address of each slot, and the scope's entries.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "executor/planning/plan.h"
#include "framework/scope.h"

namespace oarlock {

class Frame {
 public:
  explicit Frame(std::shared_ptr<const Plan> plan);
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;
  virtual ~Frame() = default;

  virtual int64_t bytes() const { return plan_->frame_bytes(); }
  const Plan& plan() const { return *plan_; }
  const std::shared_ptr<const Plan>& shared_plan() const { return plan_; }

  // `memory` must hold bytes() bytes, `feeds` must match the plan, and the current claim must be
  // the run's. Only the fetches, and persistables that the run replaces, are allocated.
  virtual std::vector<Tensor> Run(std::span<const Tensor* const> feeds, Scope& scope,
                                  std::byte* memory, const RunResources& resources,
                                  const std::function<void()>& poll, Profiler* profiler);

 protected:
  // Finds the scope's entries for Plan::held, and checks that each has a value of the right type.
  // The caller holds LockTables.
  void FindEntries(Scope& scope);
  // Returns the entry for each of Plan::replaced, and adds those that the scope lacks.
  std::vector<Scope::Entry*> ReplacedEntries(Scope& scope) const;

  std::vector<std::byte*> slots_;
  std::vector<Scope::Entry*> entries_;  // One for each of Plan::held.

 private:
  void BindPersistables(Scope& scope);

  std::shared_ptr<const Plan> plan_;
  uint64_t scope_id_ = 0;
  // Keeps the persistables' memory alive through a run, even if a py_func or a signal handler sets
  // them.
  std::vector<std::shared_ptr<std::byte>> pinned_;
};

}  // namespace oarlock
