// The kernel of "blend" and "spread_blend"; see operators/image/blend.h.
#pragma once

#include <memory>

#include "framework/program/kernel.h"

namespace oarlock::cpu {

// The operands must be dense.
std::unique_ptr<Kernel> MakeBlendKernel(const PrimitiveCall& call);

}  // namespace oarlock::cpu
