// What a slice takes from its axis.
#pragma once

#include <cstdint>

#include "operators/size.h"

namespace oarlock {

struct SliceRange {
  int64_t first;
  int64_t count;
};

// By Python's rules: bounds may count from the end, and are clamped.
SliceRange ResolveSlice(int64_t size, int64_t start, int64_t stop, int64_t step);

// Consecutive slices of an axis, from its start. The caller checks that the lengths fit the axis.
Values SplitByLengths(Value x, int axis, const Sizes& lengths);

}  // namespace oarlock
