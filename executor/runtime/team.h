// The threads of one executor: its caller, and workers that the pool lends it. They run both
// instructions and the tasks of kernels.
#pragma once

#include <functional>
#include <memory>

namespace oarlock {

// Work that any number of threads may take part in.
class Job {
 public:
  virtual ~Job() = default;
  // Does what there is to do now, and says whether there was anything. Must not throw.
  virtual bool Help(int worker) = 0;
  virtual bool Done() const = 0;
  // Whether its work starts no jobs of its own. A thread that is in the middle of another job helps
  // only with leaf jobs, so that call stacks stay shallow.
  virtual bool IsLeaf() const = 0;
};

// Whom to tell of new work: up to `count` free workers, each `stride` numbers after the one before.
struct Helpers {
  int count;
  int stride = 1;
};

// Worker 0 is the thread that calls in from outside, one at a time. A job must get done even if no
// other worker comes, since other teams may have them all.
class Team {
 public:
  explicit Team(int threads);
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  int threads() const { return threads_; }

  // Asks the pool for workers, unless the team has done so since it last rested. After that, Run
  // cannot fail for lack of memory.
  void Start();
  // Offers the job to the other workers, takes part, and returns when it is done and every worker
  // has left it. While it waits it calls `idle` now and then, which must not throw.
  void Run(Job& job, int worker, Helpers helpers, const std::function<void()>& idle);
  // For `worker` to tell others that a running job has more to do.
  void Notify(int worker, Helpers helpers);
  // Lets other teams have the workers. No job may be running.
  void Rest();

 private:
  class Members;

  int threads_;
  std::unique_ptr<Members> members_;
};

}  // namespace oarlock
