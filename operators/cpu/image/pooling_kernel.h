// The tuned kernel of max pooling and its gradient.
#pragma once

#include <memory>

#include "framework/program/kernel.h"
#include "operators/image/window.h"

namespace oarlock::cpu {

// The kernel of spread_maxima, or of pick_maxima when both its inputs are x, which is plain max
// pooling. Returns null for other calls.
std::unique_ptr<Kernel> MakeMaximaKernel(const PrimitiveCall& call, const Window& window,
                                         bool spread);

}  // namespace oarlock::cpu
