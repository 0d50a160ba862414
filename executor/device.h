// The interface of a back end, and all that the compiler knows about a device. The CPU's back end
// is executor/cpu/, and CUDA's is the plug-in executor/cuda/.
#pragma once

#include <memory>

#include "executor/strategy.h"
#include "framework/place.h"
#include "framework/program/kernel.h"

namespace oarlock {

struct CallGraph;
struct GeneratedLoop;
struct Group;
struct NestedCall;
class Stream;

class DeviceBackend {
 public:
  virtual ~DeviceBackend() = default;

  // For the compiler. None of these touches a device.

  // Whether it has code for the call as a part of a fused kernel.
  virtual bool CanFuse(const PrimitiveCall& call) const = 0;
  // Whether the kernel of this group of one call can also run elementwise calls on its result.
  // `kept` says that others read that result too.
  virtual bool TakesEpilogue(const Group& group, bool kept) const = 0;
  // Whether its threads gain from SplitLongSums.
  virtual bool SplitsLongSums() const = 0;
  // Runs the back end's own passes, just before fusion. They must change no value.
  virtual void Prepare(CallGraph& calls, const BuildStrategy& strategy) const = 0;
  // Makes the group's kernel. The group's buffers are already numbered as the kernel will see them.
  virtual std::unique_ptr<Kernel> MakeKernel(const Group& group) const = 0;
  // Makes code for a whole StaticRNN or `while`, whose body is fused already. It may make none.
  virtual GeneratedLoop GenerateLoop(const CallGraph& calls, const NestedCall& loop) const = 0;

  // For the runtime.

  // Returns null for a device whose kernels run synchronously, such as the CPU.
  virtual std::unique_ptr<Stream> MakeStream(int index) const = 0;
  // Fails unless there is a device, and all the libraries that running on it takes.
  virtual void RequireUsable() const = 0;
};

// What the flags now select for the device.
Target CurrentTarget(Device device);
// Whether this build has the back end. A plug-in is not loaded to find out.
bool HasBackend(Device device);
// Whether programs can run on such a device here. It starts the driver to find out.
bool IsUsable(Device device);
// The first call for a device loads its plug-in, which lies beside this library.
const DeviceBackend& BackendOf(Device device);

}  // namespace oarlock
