// The precompiled vector code of random numbers. It is exact, and so the same on every instruction
// set.
#pragma once

#include <cstddef>
#include <cstdint>

#include "framework/dtype.h"
#include "framework/place.h"

namespace oarlock::cpu {

// Writes elements [first, first + count) of the sequence of uniform random numbers for `key`.
using DrawFunction = void (*)(DType, int64_t key, int64_t first, int64_t count, std::byte* out);

DrawFunction DrawFunctionFor(Isa isa);

}  // namespace oarlock::cpu
