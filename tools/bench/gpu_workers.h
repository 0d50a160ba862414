// Runs gpu-check's tasks in child processes. Processes, unlike threads, compile in parallel, since
// NVRTC holds a lock. And a new one works after a fault that has spoiled a CUDA context for good.
#pragma once

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <exception>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "framework/error.h"

namespace oarlock::bench {

// Writes the line at once, so that it is neither lost in a crash nor mixed with another's.
inline void Say(const std::string& line) {
  std::fputs((line + '\n').c_str(), stdout);
  std::fflush(stdout);
}

struct Task {
  std::string name;
  // Returns what it has found wrong, or "". If it throws, its process is replaced.
  std::function<std::string()> run;
};

namespace workers {

// A task's state, in memory that all the processes share.
struct Record {
  std::atomic<pid_t> owner;
  std::atomic<bool> finished;
  std::array<char, 256> finding;

  void Finish(const Task& task, const std::string& found) {
    if (!found.empty()) Say(Str("FAILED ", task.name, ": ", found));
    found.copy(finding.data(), std::min(found.find('\n'), finding.size() - 1));
    finished = true;
  }
};

// It leaves by _exit, since destructors may hang or crash after a fault.
[[noreturn]] inline void Work(const std::vector<Task>& tasks, std::span<Record> records,
                              unsigned timeout) {
  for (size_t i = 0; i < tasks.size(); ++i) {
    if (pid_t nobody = 0; !records[i].owner.compare_exchange_strong(nobody, getpid())) continue;
    alarm(timeout);
    try {
      records[i].Finish(tasks[i], tasks[i].run());
    } catch (const std::exception& error) {
      records[i].Finish(tasks[i], error.what());
      _exit(1);
    }
  }
  _exit(0);
}

}  // namespace workers

// Runs the tasks in order, `jobs` at a time, and gives each `timeout` seconds. Returns a line for
// each that failed. The caller must not have used the GPU.
inline std::vector<std::string> RunInWorkers(const std::vector<Task>& tasks, int jobs,
                                             unsigned timeout) {
  using workers::Record;
  if (tasks.empty()) return {};
  const size_t bytes = tasks.size() * sizeof(Record);
  void* const shared =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  Require(shared != MAP_FAILED, "there is no memory to share with the workers");
  const std::shared_ptr<void> owner(shared, [=](void* memory) { munmap(memory, bytes); });
  const std::span records(static_cast<Record*>(shared), tasks.size());
  std::uninitialized_value_construct(records.begin(), records.end());

  for (int running = 0;; --running) {
    for (; running < jobs && records.back().owner == 0; ++running) {
      const pid_t child = fork();
      Require(child >= 0, "a worker cannot be started: ", std::strerror(errno));
      if (child == 0) workers::Work(tasks, records, timeout);
    }
    if (running == 0) break;
    int status = 0;
    const pid_t ended = wait(&status);
    Require(ended > 0, "a worker was lost: ", std::strerror(errno));
    const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    for (size_t i = 0; i < tasks.size(); ++i) {
      if (records[i].owner != ended || records[i].finished) continue;
      records[i].Finish(tasks[i],
                        signal == SIGALRM
                            ? Str("it did not end in ", timeout, " seconds")
                            : Str("its process ended: ", signal != 0 ? strsignal(signal) : "exit"));
    }
  }
  std::vector<std::string> findings;
  for (size_t i = 0; i < tasks.size(); ++i) {
    if (records[i].finding[0] != '\0')
      findings.push_back(Str(tasks[i].name, ": ", records[i].finding.data()));
  }
  return findings;
}

}  // namespace oarlock::bench
