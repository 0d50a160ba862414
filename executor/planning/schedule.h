// Decides at planning time whether a range of instructions is worth spreading over threads, and
// how.
#pragma once

#include <span>
#include <vector>

#include "executor/planning/dependencies.h"
#include "framework/program/kernel.h"

namespace oarlock {

// A chain of instructions, which one thread runs from end to end.
struct Task {
  std::vector<int> instructions;
  std::vector<int> successors;
  int predecessors = 0;
};

// The instructions [begin, end).
struct Schedule {
  int begin = 0;
  int end = 0;
  std::vector<Task> tasks;  // Empty if the instructions run in program order on the calling thread.
  double nanoseconds = 0;   // The estimated wall time, using all threads.
};

// How many of the threads are worth waking for a kernel.
int WidthOf(const Kernel::Needs& needs, int threads);

Schedule MakeSchedule(int begin, int end, const Edges& edges,
                      std::span<const Kernel* const> kernels, int threads, bool in_order);

}  // namespace oarlock
