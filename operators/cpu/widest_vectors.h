// Kernels reserve memory and estimate time as if for the widest supported vectors. A plan's peak
// memory is then the same with AVX2 as with AVX-512, and so are the choices made under a memory
// budget.
#pragma once

#include <cstdint>

#include "operators/cpu/simd/vector_library.h"

namespace oarlock::cpu {

// The number of lanes in the widest vector, for elements of `item_size` bytes.
inline int64_t WidestLanes(int64_t item_size) { return 64 / item_size; }
// The number of columns in the widest register tile.
inline int64_t WidestTile(int64_t item_size) { return 4 * WidestLanes(item_size); }

// An upper bound on ProductFunctions::PackedSize for every instruction set.
inline int64_t MaxPackedSize(int64_t depth, int64_t columns, int64_t item_size) {
  return ProductFunctions{WidestLanes(item_size)}.PackedSize(depth, columns);
}

}  // namespace oarlock::cpu
