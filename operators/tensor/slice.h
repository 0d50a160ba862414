// What a slice takes from its axis.
#pragma once

#include <cstdint>

namespace oarlock {

struct SliceRange {
  int64_t first;
  int64_t count;
};

// By Python's rules: bounds may count from the end, and are clamped.
SliceRange ResolveSlice(int64_t size, int64_t start, int64_t stop, int64_t step);

}  // namespace oarlock
