// What matrix products share with linear systems and the compiler's rules.
#pragma once

#include "framework/value.h"

namespace oarlock {

// Swaps the last two axes.
Value Flip(Value x);
// Broadcasts the leading axes of the matrices `x` against those of `other`.
Value WithBatchOf(Value x, Value other);

}  // namespace oarlock
