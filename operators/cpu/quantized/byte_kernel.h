// The kernels of operators/quantized/integer_products.h. The convolution copies the patches of a
// few pixels to scratch, and multiplies them as a matrix. For bytes, that copy costs about as much
// as two filters do.
#pragma once

#include <memory>
#include <span>

#include "framework/program/kernel.h"

namespace oarlock::cpu {

// Null if an operand has no elements, or is not dense.
std::unique_ptr<Kernel> MakeByteKernel(const PrimitiveCall& call,
                                       std::span<const PrimitiveCall> epilogue);
bool IsTunedByteConvolution(const PrimitiveCall& call);

}  // namespace oarlock::cpu
