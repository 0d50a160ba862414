// Computes a convolution's input from its output by a matrix product and a fold ("col2im"):
//
//   patches[window][tap, channel] = sum over filters of y[window][filter] * w[filter][channel, tap]
//   x[the pixel under that tap][channel] += patches[window][tap, channel]
//
// The lanes hold taps as well as channels, and no work is spent on padding around y. That suits
// few channels, large strides, and windows that are nearly as large as the image.
#pragma once

#include <memory>
#include <span>

#include "operators/cpu/image/image_convolution.h"
#include "operators/image/convolution.h"

namespace oarlock::cpu {

// The estimated time for one image.
double FoldNanoseconds(const Convolution& c, int64_t item_size);

// The operands must be dense. With `packed`, the weights have been through PackAhead.
std::unique_ptr<ImageConvolution> MakeFoldKernel(const PrimitiveCall& call, const Convolution& c,
                                                 bool packed,
                                                 std::span<const PrimitiveCall> epilogue);

}  // namespace oarlock::cpu
