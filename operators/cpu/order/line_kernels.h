// The tuned kernels that run along the lines of one axis. Their inputs are dense.
#pragma once

#include <memory>

#include "framework/program/kernel.h"
#include "operators/cpu/order/order_library.h"

namespace oarlock::cpu {

std::unique_ptr<Kernel> MakeArgMaxKernel(const PrimitiveCall& call);
// The call's inputs are the terms and, if the recurrence has any, the factors.
std::unique_ptr<Kernel> MakeRecurrenceKernel(const PrimitiveCall& call, Recurrence recurrence);

}  // namespace oarlock::cpu
