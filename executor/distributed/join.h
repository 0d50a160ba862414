// Joins the other processes that mpirun or srun has started.
#pragma once

#include <functional>

namespace oarlock::distributed {

struct Membership {
  int rank = 0;
  int size = 1;
  int local_rank = 0;  // Among the ranks on this machine.
};

// Joins the group. A process that no launcher started is a single rank, and loads no MPI. Only the
// first call does anything. While it waits it calls `check`, which throws to give up. The process
// leaves the group when it exits.
Membership Join(const std::function<void()>& check = [] {});

// The threads that an executor takes by default: this rank's share of the CPUs that it may use.
int DefaultThreads();

}  // namespace oarlock::distributed
