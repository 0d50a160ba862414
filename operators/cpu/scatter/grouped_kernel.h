// scatter_add of wide rows of floats. The kernel is null if a row has no single stride.
#pragma once

#include <memory>

#include "framework/program/kernel.h"

namespace oarlock::cpu {

std::unique_ptr<Kernel> MakeGroupedKernel(const PrimitiveCall& call);

}  // namespace oarlock::cpu
