// The CPU's back end. Its kernels are in operators/cpu/.
#pragma once

#include "executor/device.h"

namespace oarlock::cpu {

const DeviceBackend& Backend();

}  // namespace oarlock::cpu
