#include "executor/runtime/frame.h"

#include <string>
#include <utility>

#include "executor/profiler.h"
#include "executor/runtime/result_memory.h"
#include "framework/platform/fork.h"
#include "framework/random_state.h"

namespace oarlock {
namespace {

// Calls a function on leaving the scope, whether normally or by an exception.
template <class Function>
class Finally {
 public:
  explicit Finally(Function function) : function_(std::move(function)) {}
  Finally(const Finally&) = delete;
  Finally& operator=(const Finally&) = delete;
  ~Finally() { function_(); }

 private:
  Function function_;
};

bool MayUsePoolInCommit(const BlockPlan& plan) {
  return plan.needs.uses_threads || !plan.after_commit.tasks.empty();
}

}  // namespace

Frame::Frame(std::shared_ptr<const Plan> plan) : plan_(std::move(plan)) {
  for (const Var* var : plan_->root().plan().slots)
    slots_.push_back(var != nullptr ? var->known.data() : nullptr);
  pinned_.reserve(plan_->held.size());
}

void Frame::FindEntries(Scope& scope) {
  if (scope_id_ != scope.id()) {
    scope_id_ = 0;  // In case memory runs out.
    entries_.clear();
    for (const auto& binding : plan_->held)
      entries_.push_back(&scope.EntryWhileLocked(binding.var->name));
    scope_id_ = scope.id();
  }
  std::vector<std::string> missing;
  for (size_t i = 0; i < entries_.size(); ++i) {
    const auto& [slot, type, var] = plan_->held[i];
    Tensor& tensor = entries_[i]->tensor;
    if (!tensor && IsRandomState(var->name))
      tensor = NewRandomState(var->name, StreamWhileLocked(scope));
    if (!tensor) {
      missing.push_back(var->name);
    } else if (tensor.type() != type) {
      Fail(ErrorKind::kValue, "'", var->name, "' is ", type, " in the program but ", tensor.type(),
           " in the scope");
    }
  }
  if (!missing.empty()) {
    Fail(ErrorKind::kState, "these variables have no value: ", Join(missing),
         ". Run the startup program, after the model and its optimizer are built, or load a "
         "checkpoint.");
  }
}

std::vector<Scope::Entry*> Frame::ReplacedEntries(Scope& scope) const {
  std::vector<Scope::Entry*> entries;
  for (const auto& binding : plan_->replaced) {
    const auto lock = LockTables();
    entries.push_back(&scope.EntryWhileLocked(binding.var->name));
  }
  return entries;
}

void Frame::BindPersistables(Scope& scope) {
  const auto lock = LockTables();
  FindEntries(scope);
  for (size_t i = 0; i < entries_.size(); ++i) {
    entries_[i]->Refresh();
    slots_[plan_->held[i].slot] = entries_[i]->tensor.data();
    pinned_.push_back(entries_[i]->tensor.storage());
  }
}

std::vector<Tensor> Frame::Run(std::span<const Tensor* const> feeds, Scope& scope,
                               std::byte* memory, const RunResources& resources,
                               const std::function<void()>& poll, Profiler* profiler) {
  const Plan& plan = *plan_;
  const Finally unpin([&] { pinned_.clear(); });
  BindPersistables(scope);
  slots_[0] = memory + plan.scratch_bytes();
  for (size_t i = 0; i < feeds.size(); ++i) slots_[plan.feeds[i].slot] = feeds[i]->data();
  const auto allocate = [&](const std::vector<Plan::Binding>& bindings, const auto& new_tensor) {
    std::vector<Tensor> tensors;
    tensors.reserve(bindings.size());
    for (const auto& binding : bindings)
      slots_[binding.slot] = tensors.emplace_back(new_tensor(binding.type)).data();
    return tensors;
  };
  std::vector<Tensor> fetched = allocate(
      plan.fetches, [&](const TensorType& type) { return resources.results.NewTensor(type); });
  std::vector<Tensor> replaced =
      allocate(plan.replaced, [](const TensorType& type) { return Tensor(type); });
  // Memory may run out, so nothing is allocated once the first persistable has been written.
  const std::vector<Scope::Entry*> targets = ReplacedEntries(scope);
  if (plan.threads() > 1 && MayUsePoolInCommit(plan.root().plan())) resources.team.Start();

  {
    RunState run(resources, poll);  // First, since it gives the team's workers back.
    if (profiler != nullptr) profiler->BeginRun(plan_, resources.team.threads());
    const PlanState state{memory, plan.scratch_stride(), plan.threads(), profiler};
    RunContext context(run, state, 0, plan.threads());
    plan.root().Run(slots_.data(), context);
    run.Commit();
  }

  const auto lock = LockTables();
  for (size_t i = 0; i < replaced.size(); ++i) targets[i]->Replace(std::move(replaced[i]));
  for (const int index : plan.updated) {
    entries_[index]->set_at = 0;
    entries_[index]->copy.reset();
  }
  return fetched;
}

}  // namespace oarlock
