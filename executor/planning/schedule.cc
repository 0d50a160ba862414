#include "executor/planning/schedule.h"

#include <algorithm>

#include "framework/program/scheduling_costs.h"

namespace oarlock {
namespace {

std::vector<Task> FormTasks(int begin, int end, const Edges& edges) {
  std::vector<int> successors(end - begin);
  for (int index = begin; index < end; ++index) {
    for (const int before : edges[index]) {
      if (before >= begin) ++successors[before - begin];
    }
  }
  std::vector<Task> tasks;
  std::vector<int> task_of(end - begin);
  for (int index = begin; index < end; ++index) {
    std::vector<int> waits_for;
    for (const int before : edges[index]) {
      if (before >= begin) waits_for.push_back(task_of[before - begin]);
    }
    std::sort(waits_for.begin(), waits_for.end());
    waits_for.erase(std::unique(waits_for.begin(), waits_for.end()), waits_for.end());
    int& task = task_of[index - begin];
    if (waits_for.size() == 1 && tasks[waits_for[0]].instructions.back() == edges[index].back() &&
        successors[edges[index].back() - begin] == 1 && tasks[waits_for[0]].successors.empty()) {
      task = waits_for[0];
    } else {
      task = static_cast<int>(tasks.size());
      tasks.push_back({.predecessors = static_cast<int>(waits_for.size())});
      for (const int before : waits_for) tasks[before].successors.push_back(task);
    }
    tasks[task].instructions.push_back(index);
  }
  return tasks;
}

}  // namespace

int WidthOf(const Kernel::Needs& needs, int threads) {
  if (!needs.uses_threads) return 1;
  const double worthwhile = needs.nanoseconds / (scheduling::kWorthSplittingNanoseconds / 2);
  return static_cast<int>(std::min<double>(threads, std::max(worthwhile, 2.0)));
}

Schedule MakeSchedule(int begin, int end, const Edges& edges,
                      std::span<const Kernel* const> kernels, int threads, bool in_order) {
  const auto time_of = [&](int index) {
    const Kernel::Needs& needs = kernels[index]->needs();
    if (!needs.uses_threads || threads == 1) return needs.nanoseconds;
    return std::min(needs.nanoseconds, needs.nanoseconds / WidthOf(needs, threads) +
                                           scheduling::kStartNanoseconds / 2);
  };
  Schedule schedule{begin, end};
  double work = 0;
  for (int index = begin; index < end; ++index) {
    schedule.nanoseconds += time_of(index);
    work += kernels[index]->needs().nanoseconds;
  }
  if (in_order || threads == 1 || schedule.nanoseconds < scheduling::kStartNanoseconds)
    return schedule;

  // Side by side, the time is that of the longest path, or an even share of the work.
  std::vector<Task> tasks = FormTasks(begin, end, edges);
  std::vector<double> finish(tasks.size());
  double longest = 0;
  for (size_t task = 0; task < tasks.size(); ++task) {
    for (const int index : tasks[task].instructions) finish[task] += time_of(index);
    longest = std::max(longest, finish[task]);
    for (const int next : tasks[task].successors)
      finish[next] = std::max(finish[next], finish[task] + scheduling::kHandOverNanoseconds);
  }
  work += scheduling::kTaskNanoseconds * static_cast<double>(tasks.size());
  const double together = scheduling::kStartNanoseconds + std::max(longest, work / threads);
  if (together < scheduling::kRequiredShare * schedule.nanoseconds) {
    schedule.tasks = std::move(tasks);
    schedule.nanoseconds = together;
  }
  return schedule;
}

}  // namespace oarlock
