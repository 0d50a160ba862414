// Convolution with few target channels in a group, which would leave most lanes of a sweep idle.
//
// Here the lanes hold adjacent pixels. A band of the source is transposed into one plane for each
// channel, padding included, and with a stride into one for each remainder modulo the stride too.
// Each tap is then a fixed offset into the planes, and the band is one long row of cells:
//
//   a a a a .       y[cell] = sum over taps of w[tap] * x[cell + offset[tap]]
//   a a a a .
//   . . . . .       The cells marked "." only hold taps. What is computed for them is dropped.
#pragma once

#include <memory>
#include <span>

#include "framework/program/kernel.h"
#include "operators/image/convolution.h"

namespace oarlock::cpu {

// The estimated time for one image. CanSweep must hold, for the window as a column.
double PlanarNanoseconds(const Convolution& c, int64_t item_size);

// The operands must be dense. The input's gradient takes an epilogue only without a stride.
std::unique_ptr<Kernel> MakePlanarKernel(const PrimitiveCall& call, const Convolution& c,
                                         std::span<const PrimitiveCall> epilogue);

}  // namespace oarlock::cpu
