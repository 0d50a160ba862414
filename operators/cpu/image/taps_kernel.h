// The kernel of the ops in operators/image/taps.h.
#pragma once

#include <memory>

#include "framework/program/kernel.h"

namespace oarlock::cpu {

// The operands must be dense, and the inputs must have elements.
std::unique_ptr<Kernel> MakeTapsKernel(const PrimitiveCall& call);

}  // namespace oarlock::cpu
