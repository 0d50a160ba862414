// The tuned kernels of max pooling and its gradient: "pick_maxima" and "spread_maxima".
#pragma once

#include <memory>
#include <span>

#include "framework/program/kernel.h"

namespace oarlock::cpu {

// Not for dilated windows, nor for picking from another tensor than the one that has the maxima.
bool IsTunedPooling(const PrimitiveCall& call);

// Null unless IsTunedPooling holds.
std::unique_ptr<Kernel> MakeMaximaKernel(const PrimitiveCall& call,
                                         std::span<const PrimitiveCall> epilogue = {});

}  // namespace oarlock::cpu
