// The tuned convolution. It is an implicit im2col: the matrix product's register tile reads the
// image patches through the offset tables of a sweep (see sweep.h). Shapes that would
// waste its lanes go to planar_kernel.h or fold_kernel.h, whichever is estimated to be faster.
#pragma once

#include <memory>

#include "framework/program/kernel.h"
#include "operators/cpu/image/image_convolution.h"
#include "operators/image/convolution.h"

namespace oarlock::cpu {

// Null if an input has no elements, or is not dense.
std::unique_ptr<Kernel> MakeConvolutionKernel(const PrimitiveCall& call,
                                              const Convolution& convolution,
                                              std::span<const PrimitiveCall> epilogue = {});

// Whether the call is a convolution whose kernel finishes its output a run of pixels at a time.
bool ConvolutionTakesEpilogue(const PrimitiveCall& call);

// Used by packed_weights.h. Returns null unless the call computes an image (y or x) by a kernel
// that packs its weights.
std::unique_ptr<ImageConvolution> MakePackedConvolution(const PrimitiveCall& call,
                                                        std::span<const PrimitiveCall> epilogue);

}  // namespace oarlock::cpu
