#include "executor/runtime/plan_cache.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "framework/platform/weak_table.h"

namespace oarlock {
namespace {

// A predictor keeps the least, since it compiles quickly and a server counts its memory. Training
// compiles more slowly, so an executor has room for a few hundred of its largest plans.
constexpr int64_t kLeastCacheBytes = 32 << 20;
constexpr int64_t kMostCacheBytes = 512 << 20;
constexpr int64_t kShapesOfTraining = 256;

// Plans by the hash of their key, and pruned programs by version and fetch list.
WeakTable<size_t, const Plan>& AllPlans() {
  static WeakTable<size_t, const Plan> table;
  return table;
}

WeakTable<std::string, const PrunedProgram>& AllPrograms() {
  static WeakTable<std::string, const PrunedProgram> table;
  return table;
}

size_t SharedHash(const PlanKey& key) {
  return CombineHash(CombineHash(key.Hash(), key.threads), key.spec.keeps_zeros ? 1 : 0);
}

// Pruned programs count too, so that a script which builds program after program does not fill the
// memory with them. Only a predictor's one program does not.
int64_t ProgramBytes(const PrunedProgram& pruned) {
  constexpr int64_t kBytesOfVar = 900;
  return kBytesOfVar * std::ssize(pruned.program->vars());
}

}  // namespace

std::shared_ptr<const PrunedProgram> PlanCache::Pruned(const Program& program,
                                                       const std::vector<std::string>& fetches) {
  for (const auto& [pruned, plans] : programs_) {
    if (pruned->version == program.version() && pruned->fetches == fetches) return pruned;
  }
  std::string key = std::to_string(program.version());
  for (const std::string& name : fetches) key += ' ' + std::to_string(name.size()) + ' ' + name;
  if (auto shared = AllPrograms().Find(key)) return shared;
  return AllPrograms().Add(key, std::make_shared<const PrunedProgram>(program, fetches));
}

std::shared_ptr<const Plan> PlanCache::Find(const PlanKey& key) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = index_.find(&key); found != index_.end()) {
    entries_.splice(entries_.begin(), entries_, found->second);
    entries_.front().run = run_;
    return entries_.front().plan;
  }
  std::shared_ptr<const Plan> shared = AllPlans().Find(SharedHash(key));
  if (shared == nullptr || shared->key() != key) return nullptr;
  Keep(shared);
  return shared;
}

void PlanCache::Add(const std::shared_ptr<const Plan>& plan) {
  AllPlans().Add(SharedHash(plan->key()), plan);
  const std::scoped_lock lock(mutex_);
  if (!index_.contains(&plan->key())) Keep(plan);
}

void PlanCache::Keep(const std::shared_ptr<const Plan>& plan) {
  // All that may run out of memory comes first, so that the cache stays whole.
  std::list<Entry> added = {{plan, nullptr, run_}};
  programs_.reserve(programs_.size() + 1);
  index_.emplace(&plan->key(), added.begin());
  entries_.splice(entries_.begin(), added);
  Count(*plan, 1);
  const int64_t wanted =
      plan->key().strategy.precompute ? 0 : kShapesOfTraining * plan->own_bytes();
  limit_ = std::max(limit_, std::clamp(wanted, kLeastCacheBytes, kMostCacheBytes));

  for (size_t left = entries_.size() - 1; left > 0 && bytes_ > limit_; --left) {
    const auto oldest = std::prev(entries_.end());
    if (oldest->run == run_ && oldest->plan->key().closure == nullptr) {
      entries_.splice(entries_.begin(), entries_, oldest);
      continue;
    }
    Count(*oldest->plan, -1);
    index_.erase(&oldest->plan->key());
    entries_.pop_back();
  }
}

// Adds a plan to the counts, or with a sign of -1 takes it out.
void PlanCache::Count(const Plan& plan, int sign) {
  const std::shared_ptr<const PrunedProgram>& pruned = plan.key().pruned;
  auto program = std::ranges::find(programs_, pruned, &ProgramInUse::pruned);
  if (program == programs_.end()) program = programs_.insert(programs_.begin(), {pruned, 0});
  const bool was_unused = program->plans == 0;
  program->plans += sign;
  bytes_ += sign * plan.own_bytes();
  if (!plan.key().strategy.precompute && (was_unused || program->plans == 0))
    bytes_ += sign * ProgramBytes(*pruned);
  if (program->plans == 0) programs_.erase(program);
}

std::shared_ptr<Frame>& PlanCache::FrameOf(const Plan& plan) {
  const std::scoped_lock lock(mutex_);
  const bool is_latest = entries_.front().plan.get() == &plan;
  return (is_latest ? entries_.front() : *index_.at(&plan.key())).frame;
}

std::vector<std::shared_ptr<const Plan>> PlanCache::Plans() {
  const std::scoped_lock lock(mutex_);
  std::vector<std::shared_ptr<const Plan>> plans;
  plans.reserve(entries_.size());
  for (const Entry& entry : entries_) plans.push_back(entry.plan);
  return plans;
}

}  // namespace oarlock
