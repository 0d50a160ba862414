// The tuned convolution: the register tile of the matrix product, over the patches of a sweep.
#pragma once

#include <memory>

#include "framework/kernel.h"
#include "operators/image/convolution.h"

namespace oarlock::cpu {

// Null if an input has no elements, or is not dense.
std::unique_ptr<Kernel> MakeConvolutionKernel(const PrimitiveCall& call,
                                              const Convolution& convolution);

}  // namespace oarlock::cpu
