// What matrix products share with linear systems and the compiler's rules.
#pragma once

#include "framework/program/value.h"

namespace oarlock {

// Swaps the last two axes.
Value Flip(Value x);
// Broadcasts the leading axes of the matrices `x` against those of `other`.
Value WithBatchOf(Value x, Value other);
// [..., M, K] times [..., K, N], with the same leading axes. Integers are exact, and wrap around.
Value BatchProduct(Value a, Value b);

// The matrix product of a gradient and a forward value. `gradient` says which operand, 0 or 1, is
// the gradient. The rows or columns of the forward value that meet only zeros of the gradient are
// ignored, and so may hold anything.
Value MaskedProduct(Value a, Value b, int gradient);

}  // namespace oarlock
