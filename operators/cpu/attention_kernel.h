// Attention in tiles: only the scores of a few queries exist at a time.
#pragma once

#include <memory>

#include "framework/program/kernel.h"

namespace oarlock::cpu {

// The kernel of "attention", or with `backward` of its gradient. No input may be empty.
std::unique_ptr<Kernel> MakeAttentionKernel(const PrimitiveCall& call, bool backward);

}  // namespace oarlock::cpu
