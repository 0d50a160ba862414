// The tuned kernels of max pooling and its gradient: "pick_maxima" and "spread_maxima".
#pragma once

#include <memory>
#include <span>

#include "framework/program/kernel.h"

namespace oarlock::cpu {

// Whether the call is one of them, on dense operands that have elements.
bool IsTunedPooling(const PrimitiveCall& call);

// Null unless IsTunedPooling holds.
std::unique_ptr<Kernel> MakeMaximaKernel(const PrimitiveCall& call,
                                         std::span<const PrimitiveCall> epilogue = {});

}  // namespace oarlock::cpu
