// Offsets in one arena for buffers whose lifetimes are known.
#pragma once

#include <cstdint>
#include <span>

#include "executor/compiler/ir/lifetime.h"

namespace oarlock {

// Sets the offsets, which are aligned, and returns the arena's size.
int64_t PackArena(std::span<Lifetime> buffers);

}  // namespace oarlock
