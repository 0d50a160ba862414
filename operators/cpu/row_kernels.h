// Tuned kernels that work a row at a time. Each is null for calls that it does not take.
#pragma once

#include <memory>

#include "framework/program/kernel.h"

namespace oarlock::cpu {

std::unique_ptr<Kernel> MakeGatherKernel(const PrimitiveCall& call);
std::unique_ptr<Kernel> MakeRandomUnitKernel(const PrimitiveCall& call);

// A rough time in nanoseconds for moving a tensor as `count` separate rows.
double MovingTime(const Operand& rows, int64_t count);

}  // namespace oarlock::cpu
