// The tuned kernel of searchsorted. Its inputs are dense.
#pragma once

#include <memory>

#include "framework/program/kernel.h"

namespace oarlock::cpu {

std::unique_ptr<Kernel> MakeSearchKernel(const PrimitiveCall& call);

}  // namespace oarlock::cpu
