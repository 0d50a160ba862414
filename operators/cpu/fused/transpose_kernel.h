// A tile program walks along the last axis. Where an operand's neighbours in memory lie along
// another axis, that would use one element of each cache line. This kernel copies such an operand
// in squares instead.
#pragma once

#include <memory>

#include "framework/program/kernel.h"

namespace oarlock::cpu {

// Whether the operand is of that kind, and large enough for a pass of its own to pay.
bool IsTransposed(const Operand& operand);
// Whether the call is a copy from such an operand into rows that are dense.
bool IsTransposition(const PrimitiveCall& call);

std::unique_ptr<Kernel> MakeTransposeKernel(const PrimitiveCall& call);

}  // namespace oarlock::cpu
