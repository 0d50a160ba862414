// What the reductions over any axes share with other operators.
#pragma once

#include <vector>

#include "framework/program/value.h"

namespace oarlock {

// Applies a primitive such as "reduce_sum" to the axes for which `reduced` is set, and keeps them
// with size 1.
Value Reduce(const char* primitive, Value x, const std::vector<bool>& reduced);

// How many elements go into each result, in the type of `x`.
Value CountOf(Value x, const std::vector<bool>& reduced);

// The Euclidean norm of all elements of these tensors, as a 0-d float64. No square overflows.
Value NormOfAll(Inputs tensors);

}  // namespace oarlock
