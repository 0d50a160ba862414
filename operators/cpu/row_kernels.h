// Tuned kernels that work a row at a time. Each is null for operands that are not dense enough.
#pragma once

#include <memory>

#include "framework/kernel.h"

namespace oarlock::cpu {

std::unique_ptr<Kernel> MakeGatherKernel(const PrimitiveCall& call);
std::unique_ptr<Kernel> MakeScatterAddKernel(const PrimitiveCall& call);
std::unique_ptr<Kernel> MakeRandomUnitKernel(const PrimitiveCall& call);

}  // namespace oarlock::cpu
