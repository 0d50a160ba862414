// The tuned kernel of best_paths. Its inputs are dense.
#pragma once

#include <memory>

#include "framework/program/kernel.h"

namespace oarlock::cpu {

std::unique_ptr<Kernel> MakePathsKernel(const PrimitiveCall& call);

}  // namespace oarlock::cpu
