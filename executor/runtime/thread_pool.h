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
  // Whether its work starts no jobs of its own. A thread that is in the middle of another job helps
  // only with leaf jobs, so that call stacks stay shallow.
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

  // Starts the workers if they are not running. After that, Run allocates nothing.
  void Start();
  // Offers the job to the other workers, takes part, and returns when it is done and every worker
  // has left it. While it waits it calls `idle` now and then, which must not throw.
  void Run(Job& job, int worker, const std::function<void()>& idle);
  // Tells the workers that a running job has more to do.
  void Notify();

 private:
  class Workers;

  int threads_;
  std::unique_ptr<Workers> workers_;
};

// A thread's first exception needs a little memory, and glibc ends the process if there is none.
// This allocates it in advance. Returns false if memory has run out already.
bool PrepareToThrow();

}  // namespace oarlock
