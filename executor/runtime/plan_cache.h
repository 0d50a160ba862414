// The plans that an executor has used lately, up to a number of bytes. Executors of one process
// share their plans, so each is made once for as long as any of them keeps it.
#pragma once

#include <list>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "executor/planning/plan.h"
#include "framework/platform/fork.h"

namespace oarlock {

class Frame;

// The threads of one run may call it at once.
class PlanCache {
 public:
  // The program, pruned for the fetches, as the plans of this process have it.
  std::shared_ptr<const PrunedProgram> Pruned(const Program& program,
                                              const std::vector<std::string>& fetches);

  // The root's plans that a run uses stay until the next run begins, whatever their size.
  void BeginRun() { ++run_; }
  // Null if no executor has the plan.
  std::shared_ptr<const Plan> Find(const PlanKey& key);
  void Add(const std::shared_ptr<const Plan>& plan);
  // The place for the frame of a plan of the root that this run has found or added.
  std::shared_ptr<Frame>& FrameOf(const Plan& plan);

  // The most recently used first.
  std::vector<std::shared_ptr<const Plan>> Plans();
  size_t size() const { return entries_.size(); }

 private:
  struct Entry {
    std::shared_ptr<const Plan> plan;
    std::shared_ptr<Frame> frame;  // The executor's, for a plan of the root block.
    uint64_t run;                  // The last one that has used it.
  };
  struct ProgramInUse {
    std::shared_ptr<const PrunedProgram> pruned;
    int64_t plans;
  };
  struct SameKey {
    size_t operator()(const PlanKey* key) const { return key->Hash(); }
    bool operator()(const PlanKey* a, const PlanKey* b) const { return *a == *b; }
  };

  void Keep(const std::shared_ptr<const Plan>& plan);
  void Count(const Plan& plan, int sign);

  RunMutex mutex_;
  std::list<Entry> entries_;  // The most recently used first.
  std::unordered_map<const PlanKey*, std::list<Entry>::iterator, SameKey, SameKey> index_;
  std::vector<ProgramInUse> programs_;  // The newest first.
  int64_t bytes_ = 0;
  int64_t limit_ = 0;
  uint64_t run_ = 0;
};

}  // namespace oarlock
