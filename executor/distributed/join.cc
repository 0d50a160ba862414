#include "executor/distributed/join.h"

#include <sched.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <optional>

#include "executor/distributed/group.h"
#include "framework/log.h"
#include "framework/platform/fork.h"
#include "framework/platform/plugin.h"
#include "framework/platform/usable_cpus.h"

namespace oarlock::distributed {
namespace {

// A launcher kills all ranks when one fails. A failing rank waits this long before it exits, so
// that the others can report their errors.
constexpr std::chrono::seconds kGrace{1};

std::atomic<double> cpu_share = 1;

// Set on joining. A rank's subprocess inherits the launcher's variables, and this one tells it that
// it is not a rank.
constexpr const char* kJoinedMark = "OARLOCK_HAS_JOINED";

// The environment variables by which a launcher tells a process its rank, and how many there are.
struct Launcher {
  const char* name;
  const char* rank;
  const char* size;  // Null if the launcher does not tell the size.
  bool has_mpi;
};

// One launcher may run inside another, so the inner ones come first.
constexpr std::array kLaunchers = {
    Launcher{"Open MPI's mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", true},
    Launcher{"a PMI launcher, such as MPICH's mpiexec,", "PMI_RANK", "PMI_SIZE", true},
    Launcher{"MVAPICH's launcher", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", true},
    Launcher{"srun", "PMIX_RANK", "SLURM_STEP_NUM_TASKS", true},
    Launcher{"a PMIx launcher", "PMIX_RANK", nullptr, true},
    Launcher{"a PMI launcher", "PMI_RANK", nullptr, true},
    Launcher{"Paddle's launcher", "PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM", false},
    Launcher{"torchrun", "RANK", "WORLD_SIZE", false}};

struct Launch {
  const char* launcher;
  int64_t rank;
  std::optional<int64_t> size;
};

std::optional<int64_t> NumberFromEnvironment(const char* name) {
  const char* const text = name != nullptr ? std::getenv(name) : nullptr;
  return text != nullptr ? std::optional(std::strtoll(text, nullptr, 10)) : std::nullopt;
}

// What the launcher says of this process, if one that speaks MPI has started it.
std::optional<Launch> FindLaunch() {
  if (std::getenv(kJoinedMark) != nullptr) return std::nullopt;
  for (const Launcher& launcher : kLaunchers) {
    const auto rank = NumberFromEnvironment(launcher.rank);
    const auto size = NumberFromEnvironment(launcher.size);
    if (!rank || (launcher.size != nullptr && !size)) continue;
    if (launcher.has_mpi) return Launch{launcher.name, *rank, size};
    if (size > 1) {
      Fail(ErrorKind::kState, launcher.name, " has started ", size.value_or(0),
           " processes without MPI, as ", launcher.size, " says; start them with mpirun");
    }
  }
  if (const int64_t tasks = NumberFromEnvironment("SLURM_STEP_NUM_TASKS").value_or(1); tasks > 1)
    Fail(ErrorKind::kState, "srun has started ", tasks, " tasks without MPI; give it --mpi=pmix");
  return std::nullopt;
}

// Detects the launcher of a different MPI implementation, under which each process would silently
// run as a single rank.
void RequireAgreement(const Launch& launch, const Group& group) {
  if (launch.rank == group.rank() && launch.size.value_or(group.size()) == group.size()) return;
  Fail(ErrorKind::kState, launch.launcher, " has started this process as rank ", launch.rank,
       launch.size ? Str(" of ", *launch.size) : "", ", but MPI has it as rank ", group.rank(),
       " of ", group.size(), "; use the launcher of the MPI that Oarlock was built with");
}

std::unique_ptr<Transport> ConnectByMpi() {
  if (!HasPlugin("mpi")) {
    Fail(ErrorKind::kState,
         "this process is one rank of several, but this build of Oarlock has no MPI; install "
         "libopenmpi-dev and build it again");
  }
  return std::unique_ptr<Transport>(
      reinterpret_cast<Transport* (*)()>(PluginSymbol("mpi", "OAR_MpiTransport"))());
}

void LeaveAtExit(int status, void* group) {
  const std::string failure =
      static_cast<Group*>(group)->Leave(status == 0 ? "" : Str("it ended with status ", status));
  if (failure.empty()) return;
  if (status == 0) WriteLog(LogLevel::kWarning, failure);
  std::this_thread::sleep_for(kGrace);
}

// Each CPU is divided evenly among the ranks of this machine that may run on it.
double ShareOfCpus(Group& group, const std::function<void()>& check) {
  const Tensor all({DType::kUInt8, {group.size() * int64_t{sizeof(cpu_set_t)}}});
  auto* const sets = reinterpret_cast<cpu_set_t*>(all.data());
  cpu_set_t& own = sets[group.rank()];
  if (sched_getaffinity(0, sizeof(own), &own) != 0) std::memset(&own, 0xFF, sizeof(own));
  group.Await(group.Start({.collective = Collective::kGather, .what = "the start", .data = all}),
              check);
  double cpus = 0;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    const auto may_use = [&](int rank) { return CPU_ISSET(cpu, &sets[rank]); };
    if (may_use(group.rank()))
      cpus += 1 / static_cast<double>(std::ranges::count_if(group.neighbours(), may_use));
  }
  return cpus / CPU_COUNT(&own);
}

}  // namespace

Membership Join(const std::function<void()>& check) {
  static RunMutex mutex;
  static Group* group = nullptr;  // Its thread may be inside MPI when the process ends.
  static std::optional<Membership> membership;
  static std::optional<Launch> launch;
  const std::lock_guard lock(mutex);
  if (!membership && !launch) launch = FindLaunch();
  if (membership || !launch) return membership.value_or(Membership());
  if (group == nullptr) {
    setenv(kJoinedMark, "1", 1);
    group = new Group(ConnectByMpi);
    on_exit(LeaveAtExit, group);
  }
  group->AwaitConnection(check);
  RequireAgreement(*launch, *group);
  cpu_share = ShareOfCpus(*group, check);
  SetCommunicator(group);
  const auto& neighbours = group->neighbours();
  return membership.emplace(
      group->rank(), group->size(),
      static_cast<int>(std::ranges::find(neighbours, group->rank()) - neighbours.begin()));
}

int DefaultThreads() {
  constexpr double kRounding = 1e-6;
  return std::max(1, static_cast<int>(UsableCpus() * cpu_share + kRounding));
}

}  // namespace oarlock::distributed
