// The depthwise convolutions of mobile networks, from packed weights. Unlike a sweep it stages
// nothing: windows slide over the image where it lies, and skip the padding.
#pragma once

#include <memory>
#include <span>

#include "operators/cpu/image_convolution.h"
#include "operators/image/convolution.h"

namespace oarlock::cpu {

// Null where it does not apply. The operands are dense.
std::unique_ptr<ImageConvolution> MakeDepthwiseKernel(const PrimitiveCall& call,
                                                      const Convolution& c,
                                                      std::span<const PrimitiveCall> epilogue);

}  // namespace oarlock::cpu
