#include "executor/thread_pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <fstream>
#include <mutex>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

#include "framework/float_mode.h"
#include "framework/place.h"
#include "framework/shape.h"

namespace oarlock {
namespace {

using Clock = std::chrono::steady_clock;

// Long enough to span the gap between two steps of a Python loop: waking a sleeper takes some 50
// us.
constexpr auto kSpin = std::chrono::microseconds(500);
constexpr auto kIdlePeriod = std::chrono::milliseconds(20);
// Between these bursts a spinning worker yields, in case another thread wants its core.
constexpr int kPausesPerBurst = 256;
// The jobs that one worker can have open, one inside another. It runs a deeper one alone.
constexpr int kMaxDepth = 4;

void Pause() {
#if defined(__x86_64__)
  _mm_pause();
#else
  asm volatile("yield");
#endif
}

// How many forks lie between the first process and this one.
int Generation() {
  static std::atomic<int> generation = 0;
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { ++generation; });
  return generation.load(std::memory_order_relaxed);
}

// The quota in CPUs of the cgroup in this folder, or 0.
int64_t QuotaOf(const std::string& folder) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? CeilDiv(quota, period) : 0;
}

}  // namespace

class ThreadPool::Crew {
 public:
  explicit Crew(int threads) : crowded_(threads > UsableCpus()), boards_(threads) {
    // Signals are for the caller's threads. A worker inherits this mask.
    sigset_t all;
    sigset_t old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    try {
      for (int worker = 1; worker < threads; ++worker)
        workers_.emplace_back([this, worker] { Work(worker); });
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
      // The system has no more threads, or no memory for them. Fewer give the same results.
    }
    pthread_sigmask(SIG_SETMASK, &old, nullptr);
  }

  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;

  ~Crew() {
    stopping_ = true;
    Notify();
    for (std::thread& worker : workers_) worker.join();
  }

  bool inherited() const { return generation_ != Generation(); }

  void Notify() {
    ++epoch_;
    WakeSleepers();
  }

  void Run(Job& job, int worker, const std::function<void()>& idle) {
    Board& board = boards_[worker];
    if (board.depth == kMaxDepth) {
      while (!job.Done()) job.Help(worker);
      return;
    }
    Offer& offer = board.offers[board.depth++];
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
    --board.depth;
  }

 private:
  // A visitor counts itself before it reads the job, and the owner withdraws the job before it
  // reads the count, so the job outlives every visit.
  struct Offer {
    std::atomic<Job*> job = nullptr;
    std::atomic<int> visitors = 0;
  };
  struct alignas(2 * kAlignment) Board {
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
    for (Board& board : boards_) {
      for (Offer& offer : board.offers) {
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

  // An owner's wait ends after a period at the latest, and then returns false.
  template <class Ready>
  bool Wait(const Ready& ready, bool owner) {
    for (Clock::time_point deadline;;) {
      for (int i = 0; i < kPausesPerBurst; ++i, Pause()) {
        if (ready()) return true;
      }
      if (deadline == Clock::time_point()) deadline = Clock::now() + kSpin;
      if (Clock::now() > deadline) break;
      // An owner has work again in a moment, and would lose a whole time slice to a busy process.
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
    const FloatMode mode;
    while (true) {
      const uint64_t seen = epoch_;
      if (stopping_) return;
      if (!HelpOthers(worker, false)) Wait([&] { return epoch_ != seen; }, false);
    }
  }

  int generation_ = Generation();
  bool crowded_;
  std::vector<Board> boards_;
  std::vector<std::thread> workers_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::atomic<int> sleepers_ = 0;
  std::atomic<int> owners_asleep_ = 0;
  std::atomic<bool> stopping_ = false;
  alignas(kAlignment) std::atomic<uint64_t> epoch_ = 0;  // Raised whenever there is something new.
};

ThreadPool::ThreadPool(int threads) : threads_(threads) {}

// A forked child has none of its parent's workers, and can neither use their crew nor destroy it.
ThreadPool::~ThreadPool() {
  if (crew_ != nullptr && crew_->inherited()) std::ignore = crew_.release();
}

void ThreadPool::Start() {
  if (crew_ != nullptr && !crew_->inherited()) return;
  std::ignore = crew_.release();
  crew_ = std::make_unique<Crew>(threads_);
}

void ThreadPool::Run(Job& job, int worker, const std::function<void()>& idle) {
  Start();
  crew_->Run(job, worker, idle);
}

void ThreadPool::Notify() { crew_->Notify(); }

bool PrepareToThrow() {
  void* const volatile room = std::malloc(kAlignment);
  if (room == nullptr) return false;
  std::free(room);
  [[maybe_unused]] const volatile int touched = std::uncaught_exceptions();
  return true;
}

int UsableCpus() {
  cpu_set_t set;
  int64_t cpus = sched_getaffinity(0, sizeof(set), &set) == 0 ? CPU_COUNT(&set)
                                                              : std::thread::hardware_concurrency();
  // A limit may be set on any group from this process's own up to the root.
  std::ifstream groups("/proc/self/cgroup");
  std::string path;
  for (std::string line; std::getline(groups, line);) {
    if (line.starts_with("0::/")) path = line.substr(3);
  }
  while (true) {
    if (const int64_t quota = QuotaOf("/sys/fs/cgroup" + path); quota > 0)
      cpus = std::min(cpus, quota);
    if (path.empty()) return static_cast<int>(std::max<int64_t>(cpus, 1));
    path.erase(path.rfind('/'));
  }
}

}  // namespace oarlock
