#include "executor/device.h"

#include "executor/cpu/backend.h"
#include "framework/platform/plugin.h"

namespace oarlock {
namespace {

const DeviceBackend& LoadCudaPlugin() {
  if (!HasBackend(Device::kCuda)) {
    Fail(ErrorKind::kValue,
         "this build of Oarlock has no CUDA back end; build it where the CUDA toolkit and cuDNN "
         "are installed, or use the CPU");
  }
  void* const entry = PluginSymbol("cuda", "OAR_CudaBackend");
  return *reinterpret_cast<const DeviceBackend* (*)()>(entry)();
}

}  // namespace

bool HasBackend(Device device) { return device == Device::kCpu || HasPlugin("cuda"); }

bool IsUsable(Device device) {
  try {
    BackendOf(device).RequireUsable();
    return true;
  } catch (const Error&) {
    return false;
  }
}

const DeviceBackend& BackendOf(Device device) {
  if (device == Device::kCpu) return cpu::Backend();
  static const DeviceBackend& backend = LoadCudaPlugin();
  return backend;
}

}  // namespace oarlock
