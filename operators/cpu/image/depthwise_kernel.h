// The depthwise convolutions of mobile networks, with packed weights. Unlike a sweep, this kernel
// copies nothing: its windows read the image in place and skip the taps in the padding.
#pragma once

#include <memory>
#include <span>

#include "operators/cpu/image/image_convolution.h"
#include "operators/image/convolution.h"

namespace oarlock::cpu {

// The lines of an image that the windows of one output line cover, without dilation. Lines count
// over all images of the batch.
struct CoveredRows {
  CoveredRows(const WindowAxis& down, int64_t line);

  int64_t first;
  int64_t count;
  int64_t skipped;  // The rows of the kernel that lie above the image.
};

// Returns null if the kernel does not support the convolution. The operands must be dense.
std::unique_ptr<ImageConvolution> MakeDepthwiseKernel(const PrimitiveCall& call,
                                                      const Convolution& c,
                                                      std::span<const PrimitiveCall> epilogue);

}  // namespace oarlock::cpu
