// Times each instruction of the runs that it is passed to. One run at a time may use it.
#pragma once

#include <chrono>
#include <iosfwd>
#include <memory>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "executor/explain.h"

namespace oarlock {

class RunContext;

class Profiler {
 public:
  struct Event {
    int row;  // An index into rows().
    int thread;
    int64_t step;   // The step of the innermost loop, or -1.
    int64_t start;  // In nanoseconds since the profiler was made.
    int64_t duration;
  };
  struct Row {
    std::string position;  // Its index in its block, after those of the loops around it: "3.1".
    InstructionSummary instruction;
    int64_t calls = 0;
    double nanoseconds = 0;  // Where threads share a loop's rows, the average over them.
    double flops = 0;
    int plan = 0;       // Plans are numbered in the order of their first runs.
    int64_t tasks = 1;  // The most tasks that one call has cut its work into.
  };

  // One for each instruction of each plan that ran, in program order. If several instructions share
  // a block, its rows follow the first of them and count the calls of all.
  std::vector<Row> rows() const;
  // The events in order of their start. Only the first million of each thread are kept, but rows()
  // counts them all.
  std::vector<Event> events() const;
  // Three tables of the times: by kernel, by instruction and by source line. Of very many
  // instructions or lines, they show only the costliest.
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
    int64_t tasks = 1;
  };
  struct alignas(64) Lane {
    std::vector<Event> events;
    std::vector<Total> totals;
  };
  // Where a row's instruction lies in its plan. Instructions are named by their rows.
  struct Nesting {
    int parent;  // The first instruction that has its block, or -1 in the root block.
    // The instruction that the rows of its own blocks follow: itself, or an earlier one that shares
    // them. It is -1 for a leaf, which is an instruction without blocks.
    int owner;
    int64_t shares;  // How many threads share the loops around it.
  };

  void AddRows(const std::vector<Instruction>& block, const std::string& prefix, int parent,
               int64_t shares);
  // These take the result of rows(), and the time of all runs.
  void PrintKernels(std::ostream& out, const std::vector<Row>& all, double total) const;
  void PrintInstructions(std::ostream& out, const std::vector<Row>& all, double total) const;
  void PrintSourceLines(std::ostream& out, const std::vector<Row>& all, double total) const;

  std::chrono::steady_clock::time_point origin_ = std::chrono::steady_clock::now();
  std::unordered_set<std::shared_ptr<const Plan>> plans_;  // They keep the keys of row_of_ alive.
  std::vector<std::string> plan_titles_;
  std::unordered_map<const Instruction*, int> row_of_;
  std::vector<Row> rows_;
  std::vector<Nesting> nestings_;  // For each row.
  std::vector<Lane> lanes_;
};

}  // namespace oarlock
