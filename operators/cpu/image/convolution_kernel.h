// The tuned convolution: the register tile of the matrix product, over the patches of a sweep.
#pragma once

#include <memory>

#include "framework/kernel.h"
#include "operators/cpu/image_convolution.h"
#include "operators/image/convolution.h"

namespace oarlock::cpu {

// Null if an input has no elements, or is not dense.
std::unique_ptr<Kernel> MakeConvolutionKernel(const PrimitiveCall& call,
                                              const Convolution& convolution);

// For packed_weights.h. Null unless the call computes an image, with the tuned kernel.
std::unique_ptr<ImageConvolution> MakePackedConvolution(const PrimitiveCall& call,
                                                        std::span<const PrimitiveCall> epilogue);

}  // namespace oarlock::cpu
