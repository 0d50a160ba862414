// The CPU's own passes, each in the file of its name. backend.cc runs them in order.
#pragma once

#include "executor/compiler/ir/calls.h"

namespace oarlock {

// Runs the calls outside loops that read only constants, and packs the constant weights of products
// and convolutions. Plans share the results; see derived_constants.h.
void Precompute(CallGraph& calls);

// Packs the fixed right operand of a product in a loop once, before the loop.
void PackWeights(CallGraph& calls);

// Copies large transposed operands in a pass of their own.
void TransposeApart(CallGraph& calls);

// Not a pass: DeviceBackend::GenerateLoop, in small_loops.cc.
GeneratedLoop GenerateSmallLoop(const CallGraph& calls, const NestedCall& loop);

}  // namespace oarlock
