// The tuned kernel of scatter_add.
#pragma once

#include <memory>

#include "framework/program/kernel.h"

namespace oarlock::cpu {

std::unique_ptr<Kernel> MakeScatterAddKernel(const PrimitiveCall& call);

}  // namespace oarlock::cpu
