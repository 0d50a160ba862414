// The tuned kernel of max pooling and its gradient.
#pragma once

#include <memory>

#include "framework/kernel.h"
#include "operators/image/window.h"

namespace oarlock::cpu {

// For spread_maxima, or for pick_maxima of x itself. Null for other calls.
std::unique_ptr<Kernel> MakeMaximaKernel(const PrimitiveCall& call, const Window& window,
                                         bool spread);

}  // namespace oarlock::cpu
