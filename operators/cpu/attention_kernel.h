// Attention in tiles: only the scores of a few queries exist at a time.
#pragma once

#include <memory>

#include "framework/kernel.h"

namespace oarlock::cpu {

// For "attention", or with `backward` for "attention_grad". No input may be without elements.
std::unique_ptr<Kernel> MakeAttentionKernel(const PrimitiveCall& call, bool backward);

}  // namespace oarlock::cpu
