// The one pool that runs both instructions and the tasks of kernels.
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
  // Whether its work starts no jobs of its own. Only such a job is taken up by a thread that is in
  // the middle of another, so that stacks stay shallow.
  virtual bool IsLeaf() const = 0;
};

// Worker 0 is the thread that calls in from outside, one at a time. The others start with the first
// job, spin briefly when they have none and then sleep. After a fork, the child starts its own.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return threads_; }

  // Makes sure of the workers, after which Run allocates nothing.
  void Start();
  // Offers the job to the other workers, takes part, and returns when it is done and none is left
  // in it. While it waits it calls `idle` now and then, which must not throw.
  void Run(Job& job, int worker, const std::function<void()>& idle);
  // Tells that a running job has more to do.
  void Notify();

 private:
  class Crew;

  int threads_;
  std::unique_ptr<Crew> crew_;
};

// A thread's first exception needs a little memory, and glibc ends the process if there is none.
// This takes it in advance. False if it is too late for that.
bool PrepareToThrow();

// The CPUs that this process may use, by its affinity and its cgroup's quota.
int UsableCpus();

}  // namespace oarlock
