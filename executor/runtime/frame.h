// The state that it takes to run one plan: the address of each slot, and the scope's entries.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "executor/plan.h"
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

  // `memory` has those bytes, and `feeds` match the plan. Only the fetches, and persistables
  // that the run replaces, are allocated.
  virtual std::vector<Tensor> Run(std::span<const Tensor* const> feeds, Scope& scope,
                                  std::byte* memory, ThreadPool& pool, RunStore& store,
                                  const std::function<void()>& poll, Profiler* profiler);

 protected:
  // Finds the entries, under the scope's lock, and checks that each has a value of its type.
  void FindEntries(Scope& scope);

  std::vector<std::byte*> slots_;
  std::vector<Scope::Entry*> entries_;  // Of Plan::held.

 private:
  void BindPersistables(Scope& scope);

  std::shared_ptr<const Plan> plan_;
  uint64_t scope_id_ = 0;
  // Keeps their memory alive through a run, even if another thread sets them.
  std::vector<std::shared_ptr<std::byte>> pinned_;
};

}  // namespace oarlock
