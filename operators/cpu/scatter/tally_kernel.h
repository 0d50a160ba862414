// scatter_add of narrow rows of floats. The kernel is null for wider rows.
#pragma once

#include <memory>

#include "framework/program/kernel.h"

namespace oarlock::cpu {

std::unique_ptr<Kernel> MakeTallyKernel(const PrimitiveCall& call);

}  // namespace oarlock::cpu
