#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <deque>
#include <filesystem>
#include <numeric>
#include <thread>
#include <utility>
#include <vector>

#include "executor/runtime/team.h"
#include "framework/platform/usable_cpus.h"

// By default ThreadSanitizer kills a forked child that starts threads.
extern "C" const char* __tsan_default_options() { return "die_after_fork=0"; }

namespace oarlock {
namespace {

constexpr int kThreads = 4;

// Calls `task(worker)` so many times.
class Tasks final : public Job {
 public:
  Tasks(int count, bool leaf, std::function<void(int)> task)
      : count_(count), leaf_(leaf), task_(std::move(task)) {}

  bool Help(int worker) override {
    bool worked = false;
    for (; started_ < count_ && started_++ < count_; ++finished_, worked = true) task_(worker);
    return worked;
  }
  bool Done() const override { return finished_ == count_; }
  bool IsLeaf() const override { return leaf_; }

 private:
  int count_;
  bool leaf_;
  std::function<void(int)> task_;
  std::atomic<int> started_ = 0;
  std::atomic<int> finished_ = 0;
};

// Done once every worker has called, or it is given up.
class RollCall final : public Job {
 public:
  bool Help(int worker) override { return (present_.fetch_or(1 << worker) & 1 << worker) == 0; }
  bool Done() const override { return complete() || given_up_; }
  bool IsLeaf() const override { return true; }

  bool complete() const { return present_ == (1 << kThreads) - 1; }
  void GiveUp() { given_up_ = true; }

 private:
  std::atomic<int> present_ = 0;
  std::atomic<bool> given_up_ = false;
};

bool EveryWorkerComes(Team& team) {
  RollCall call;
  int patience = 3000;  // About a minute, after which a failure is better than a hang.
  team.Run(call, 0, {kThreads - 1}, [&] {
    if (--patience == 0) call.GiveUp();
  });
  return call.complete();
}

// Three tasks, each of which is such a job again.
void Branch(Team& team, int worker, int depth, std::vector<int>& leaves_by_worker) {
  Tasks job(3, depth == 1, [&](int helper) {
    if (depth > 1) return Branch(team, helper, depth - 1, leaves_by_worker);
    ++leaves_by_worker.at(helper);
  });
  team.Run(job, worker, {2}, [] {});
}

TEST(ThreadPool, NestedJobsRunEachTaskOnce) {
  for (const int threads : {1, 2, 7}) {
    Team team(threads);
    std::vector<int> leaves_by_worker(threads);  // Not atomic: a number is one thread's alone.
    for (int round = 0; round < 20; ++round) Branch(team, 0, 6, leaves_by_worker);
    int leaves = 0;
    for (const int count : leaves_by_worker) leaves += count;
    EXPECT_EQ(leaves, 20 * 729) << threads << " threads";
  }
}

TEST(ThreadPool, SleepingWorkersWake) {
  Team team(kThreads);
  // The pauses find the workers spinning, about to sleep, and asleep.
  for (const int microseconds : {0, 100, 400, 500, 600, 1000, 50'000, 0}) {
    ASSERT_TRUE(EveryWorkerComes(team));
    std::this_thread::sleep_for(std::chrono::microseconds(microseconds));
  }
}

int64_t ThreadsOfProcess() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

TEST(ThreadPool, TeamsThatTakeTurnsShareTheirWorkers) {
  std::deque<Team> teams;
  ASSERT_TRUE(EveryWorkerComes(teams.emplace_back(kThreads)));
  const int64_t threads = ThreadsOfProcess();
  for (int i = 0; i < 20; ++i) {
    teams.back().Rest();
    Team& team = teams.emplace_back(kThreads);
    Tasks job(100, true, [](int) {});
    team.Run(job, 0, {kThreads - 1}, [] {});
  }
  EXPECT_LE(ThreadsOfProcess(), threads);
}

TEST(ThreadPool, TeamsThatRunAtOnceFinishOnFewThreads) {
  const int cpus = std::max(UsableCpus(), kThreads);
  const int64_t threads = ThreadsOfProcess();
  std::vector<std::jthread> callers(6);
  for (std::jthread& caller : callers) {
    caller = std::jthread([] {
      for (int life = 0; life < 5; ++life) {
        Team team(kThreads);
        std::vector<int> leaves_by_worker(kThreads);
        for (int round = 0; round < 40; ++round, team.Rest()) Branch(team, 0, 3, leaves_by_worker);
        EXPECT_EQ(std::accumulate(leaves_by_worker.begin(), leaves_by_worker.end(), 0), 40 * 27);
      }
    });
  }
  callers.clear();
  // A thread that has been joined may be listed for a moment longer.
  EXPECT_LE(ThreadsOfProcess(), threads + 6 + cpus);
}

TEST(ThreadPool, AForkedChildGetsWorkersOfItsOwn) {
  Team team(kThreads);
  ASSERT_TRUE(EveryWorkerComes(team));
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) _exit(EveryWorkerComes(team) ? 0 : 1);
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(EveryWorkerComes(team));
}

}  // namespace
}  // namespace oarlock
