// The tuned kernels that make indices, and those that check data.
#pragma once

#include <memory>

#include "framework/program/kernel.h"

namespace oarlock::cpu {

std::unique_ptr<Kernel> MakeIotaKernel(const PrimitiveCall& call);
// Its mask is dense.
std::unique_ptr<Kernel> MakeFindTrueKernel(const PrimitiveCall& call);
std::unique_ptr<Kernel> MakeCheckIndexKernel(const PrimitiveCall& call);
std::unique_ptr<Kernel> MakeCheckFiniteKernel(const PrimitiveCall& call);

}  // namespace oarlock::cpu
