// Times each instruction of the runs that it is passed to. One run at a time may use it.
#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "executor/explain.h"

namespace oarlock {

class RunContext;

class Profiler {
 public:
  struct Event {
    int row;  // Among rows().
    int thread;
    int64_t step;   // Of the innermost loop, or -1.
    int64_t start;  // In nanoseconds since the profiler was made.
    int64_t duration;
  };
  struct Row {
    std::string position;  // Its index in its block, after those of the loops around it: "3.1".
    InstructionSummary instruction;
    int64_t calls = 0;
    double nanoseconds = 0;  // Where threads share a loop's rows, the average over them.
    double flops = 0;
  };

  // One for each instruction of each plan that ran, in program order.
  std::vector<Row> rows() const;
  // In order of their start. Only the first million of each thread are kept; rows() counts them
  // all.
  std::vector<Event> events() const;
  // By instruction, and by source line.
  std::string Table() const;
  // For chrome://tracing or Perfetto, with a lane for each thread.
  std::string ChromeTrace() const;

  // For executors.
  void BeginRun(const std::shared_ptr<const Plan>& plan, int threads);
  int64_t Now() const {
    return std::chrono::nanoseconds(std::chrono::steady_clock::now() - origin_).count();
  }
  void Record(const Instruction& instruction, const RunContext& context, int64_t start);

 private:
  struct Total {
    double calls = 0;
    double nanoseconds = 0;
  };
  struct alignas(64) Lane {
    std::vector<Event> events;
    std::vector<Total> totals;
  };

  void AddRows(const std::vector<Instruction>& block, const std::string& prefix, int64_t shares);

  std::chrono::steady_clock::time_point origin_ = std::chrono::steady_clock::now();
  std::vector<std::shared_ptr<const Plan>> plans_;  // They keep the keys of row_of_ alive.
  std::unordered_map<const Instruction*, int> row_of_;
  std::vector<Row> rows_;
  std::vector<int64_t> shares_;  // Of each row's loop.
  std::vector<Lane> lanes_;
};

}  // namespace oarlock
