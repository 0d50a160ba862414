// The fallback for a primitive that has no GPU kernel: it downloads the inputs, runs the CPU's
// kernel, and uploads the outputs.
#pragma once

#include <memory>

#include "executor/compiler/ir/calls.h"

namespace oarlock::cuda {

std::unique_ptr<Kernel> MakeHostKernel(const Group& group);

}  // namespace oarlock::cuda
