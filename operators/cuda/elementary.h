// The elementary functions for the GPU. They are the CPU's own, traced to a lane program and
// printed as CUDA source, so a seed gives the same random numbers on both.
#pragma once

#include <string>

#include "framework/dtype.h"
#include "operators/fusion/elementwise_ops.h"

namespace oarlock::cuda {

// The definition of the op's function for this type, or nothing if device/elementwise.cuh has it.
std::string ElementarySource(ElementwiseOp op, DType dtype);

}  // namespace oarlock::cuda
