// The tuned kernels of scatter and scatter_add. Each is null for calls that it does not take.
#pragma once

#include <memory>

#include "framework/program/kernel.h"

namespace oarlock::cpu {

std::unique_ptr<Kernel> MakeScatterKernel(const PrimitiveCall& call);
std::unique_ptr<Kernel> MakeScatterAddKernel(const PrimitiveCall& call);

}  // namespace oarlock::cpu
