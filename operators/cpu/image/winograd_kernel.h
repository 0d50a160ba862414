// 3 x 3 convolutions by Winograd's F(2 x 2, 3 x 3), as in Lavin and Gray (2015).
//
// A 2 x 2 tile of the output comes from a 4 x 4 patch of the input. Sums and differences take the
// patch and the weights to 16 planes, in each of which the convolution is one matrix product over
// the channels: 16 multiplications where the direct form has 36. Larger tiles save more, but their
// factors are not powers of two, and cost a digit of precision.
#pragma once

#include <memory>

#include "framework/program/kernel.h"
#include "operators/cpu/image/image_convolution.h"
#include "operators/image/convolution.h"

namespace oarlock::cpu {

// Returns null if the method does not apply or would not be faster, which depends only on the
// shapes. The operands must be dense.
std::unique_ptr<Kernel> MakeWinogradKernel(const PrimitiveCall& call, const Convolution& c,
                                           std::span<const PrimitiveCall> epilogue);
// Like MakeWinogradKernel, but computes an image from weights that were transformed ahead of time.
// That makes the method worthwhile for smaller images too.
std::unique_ptr<ImageConvolution> MakePackedWinogradKernel(const PrimitiveCall& call,
                                                           const Convolution& c,
                                                           std::span<const PrimitiveCall> epilogue);

}  // namespace oarlock::cpu
