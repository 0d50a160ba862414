// The kernel of operators/quantized/compressed_product.h. A few rows unpack the weights in
// registers. More rows unpack a block of them into scratch, and use the float product's tile. Both
// sum in the same order, so a row has the same bytes alone and among others.
#pragma once

#include <memory>
#include <span>

#include "framework/program/kernel.h"

namespace oarlock::cpu {

std::unique_ptr<Kernel> MakeCompressedKernel(const PrimitiveCall& call,
                                             std::span<const PrimitiveCall> epilogue);

}  // namespace oarlock::cpu
