#include "executor/runtime/thread_pool.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <thread>
#include <tuple>
#include <vector>

#include "framework/place.h"
#include "framework/platform/fork.h"
#include "framework/platform/usable_cpus.h"

namespace oarlock {
namespace {

using Clock = std::chrono::steady_clock;

// How long an idle worker spins. This spans the gap between two runs in a Python training loop,
// since waking a sleeping thread takes some 50 microseconds.
constexpr auto kSpin = std::chrono::microseconds(500);
constexpr auto kIdlePeriod = std::chrono::milliseconds(20);
// Between these bursts a spinning worker yields, in case another thread wants its core.
constexpr int kPausesPerBurst = 256;
// How many nested jobs one worker can offer to the others. It runs a deeper job alone.
constexpr int kMaxDepth = 4;

void Pause() {
#if defined(__x86_64__)
  _mm_pause();
#else
  asm volatile("yield");
#endif
}

}  // namespace

class ThreadPool::Workers {
 public:
  explicit Workers(int threads) : crowded_(threads > UsableCpus()), stacks_(threads) {
    // Signals are for the caller's threads. A worker inherits this mask.
    sigset_t all;
    sigset_t old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    try {
      for (int worker = 1; worker < threads; ++worker)
        threads_.emplace_back([this, worker] { Work(worker); });
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
      // The system has no more threads, or no memory for them. Fewer give the same results.
    }
    pthread_sigmask(SIG_SETMASK, &old, nullptr);
  }

  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;

  ~Workers() {
    stopping_ = true;
    Notify();
    for (std::thread& worker : threads_) worker.join();
  }

  bool inherited() const { return generation_ != ForkGeneration(); }

  void Notify() {
    ++epoch_;
    WakeSleepers();
  }

  void Run(Job& job, int worker, const std::function<void()>& idle) {
    JobStack& stack = stacks_[worker];
    if (stack.depth == kMaxDepth) {
      while (!job.Done()) job.Help(worker);
      return;
    }
    Offer& offer = stack.offers[stack.depth++];
    offer.job = &job;
    Notify();
    while (true) {
      const uint64_t seen = epoch_;
      job.Help(worker);
      if (job.Done()) break;
      if (job.IsLeaf() || !HelpOthers(worker, true)) {
        if (!Wait([&] { return job.Done() || (!job.IsLeaf() && epoch_ != seen); }, true)) idle();
      }
    }
    offer.job = nullptr;
    for (int spins = 1; offer.visitors != 0; ++spins)
      spins % kPausesPerBurst == 0 ? std::this_thread::yield() : Pause();
    --stack.depth;
  }

 private:
  // A visitor counts itself before it reads the job, and the owner withdraws the job before it
  // reads the count, so the job outlives every visit.
  struct Offer {
    std::atomic<Job*> job = nullptr;
    std::atomic<int> visitors = 0;
  };
  struct alignas(2 * kAlignment) JobStack {
    std::array<Offer, kMaxDepth> offers;
    int depth = 0;
  };

  void WakeSleepers() {
    if (sleepers_ == 0) return;
    const std::lock_guard lock(mutex_);
    wake_.notify_all();
  }

  bool HelpOthers(int worker, bool leaves_only) {
    bool helped = false;
    for (JobStack& stack : stacks_) {
      for (Offer& offer : stack.offers) {
        if (offer.job == nullptr) break;
        ++offer.visitors;
        Job* job = offer.job;
        const bool worked = job != nullptr && (job->IsLeaf() || !leaves_only) && job->Help(worker);
        --offer.visitors;
        if (worked && owners_asleep_ != 0) WakeSleepers();
        helped |= worked;
      }
    }
    return helped;
  }

  // Spins and then sleeps until `ready()`. The `owner` of a job sleeps for at most kIdlePeriod, and
  // returns false if it is still not ready.
  template <class Ready>
  bool Wait(const Ready& ready, bool owner) {
    for (Clock::time_point deadline;;) {
      for (int i = 0; i < kPausesPerBurst; ++i, Pause()) {
        if (ready()) return true;
      }
      if (deadline == Clock::time_point()) deadline = Clock::now() + kSpin;
      if (Clock::now() > deadline) break;
      // An owner will have work again in a moment, and by yielding could lose a whole time slice to
      // a busy process. So it yields only if there are more threads than CPUs.
      if (!owner || crowded_) std::this_thread::yield();
    }
    std::unique_lock lock(mutex_);
    ++sleepers_;
    owners_asleep_ += owner ? 1 : 0;
    owner ? static_cast<void>(wake_.wait_for(lock, kIdlePeriod, ready)) : wake_.wait(lock, ready);
    owners_asleep_ -= owner ? 1 : 0;
    --sleepers_;
    return ready();
  }

  void Work(int worker) {
    if (!PrepareToThrow()) return;
    while (true) {
      const uint64_t seen = epoch_;
      if (stopping_) return;
      if (!HelpOthers(worker, false)) Wait([&] { return epoch_ != seen; }, false);
    }
  }

  int generation_ = ForkGeneration();
  bool crowded_;
  std::vector<JobStack> stacks_;
  std::vector<std::thread> threads_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::atomic<int> sleepers_ = 0;
  std::atomic<int> owners_asleep_ = 0;
  std::atomic<bool> stopping_ = false;
  alignas(kAlignment) std::atomic<uint64_t> epoch_ = 0;  // Incremented whenever there is new work.
};

ThreadPool::ThreadPool(int threads) : threads_(threads) {}

// A forked child has none of its parent's threads, so it can neither use nor destroy an inherited
// Workers object, and leaks it.
ThreadPool::~ThreadPool() {
  if (workers_ != nullptr && workers_->inherited()) std::ignore = workers_.release();
}

void ThreadPool::Start() {
  if (workers_ != nullptr && !workers_->inherited()) return;
  std::ignore = workers_.release();
  workers_ = std::make_unique<Workers>(threads_);
}

void ThreadPool::Run(Job& job, int worker, const std::function<void()>& idle) {
  Start();
  workers_->Run(job, worker, idle);
}

void ThreadPool::Notify() { workers_->Notify(); }

bool PrepareToThrow() {
  void* const volatile probe = std::malloc(kAlignment);
  if (probe == nullptr) return false;
  std::free(probe);
  [[maybe_unused]] const volatile int touched = std::uncaught_exceptions();
  return true;
}

}  // namespace oarlock
