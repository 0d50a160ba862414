#include "framework/kernel.h"

#include <algorithm>

#include "framework/flags.h"
#include "framework/reference_kernel.h"
#include "framework/registry.h"

namespace oarlock {
namespace {

// More tasks than threads even out a thread that starts late or runs slowly.
constexpr int64_t kTasksPerThread = 4;
// Ctrl-C is noticed between tasks, so even one thread works in pieces of about this long.
constexpr double kLongestTaskNanoseconds = 20e6;

}  // namespace

int64_t KernelContext::TasksFor(double nanoseconds, int64_t pieces) const {
  if (nanoseconds < kWorthSplittingNanoseconds) return 1;
  auto tasks = static_cast<int64_t>(nanoseconds / (kWorthSplittingNanoseconds / 2));
  tasks = threads == 1 ? 1 : std::min(tasks, threads * kTasksPerThread);
  if (tasks > threads) tasks -= tasks % threads;
  tasks = std::max(tasks, static_cast<int64_t>(nanoseconds / kLongestTaskNanoseconds));
  return std::clamp<int64_t>(tasks, 1, std::max<int64_t>(pieces, 1));
}

void KernelContext::Distribute(int64_t count, const void* closure, TaskFunction function) {
  for (int64_t index = 0; index < count; ++index) function(closure, index, *this);
}

std::unique_ptr<Kernel> MakeKernel(const PrimitiveCall& call) {
  const auto tuned = call.def->kernels.find(Device::kCpu);
  const bool plain = call.def->reference && CurrentFlags().cpu_isa == "reference";
  if (tuned != call.def->kernels.end() && !plain) {
    if (auto kernel = tuned->second(call)) return kernel;
  }
  return MakeReferenceKernel(call);
}

}  // namespace oarlock
