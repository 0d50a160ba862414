// Elementwise ops and reductions, as CUDA source.
#pragma once

#include <vector>

#include "operators/cuda/recipe.h"

namespace oarlock::cuda {

// The calls form a tile program with `rows` rows; see fusion/tile_rules.h. If `rows` is 0, nothing
// is known about their rows. They run in order, except that reductions across rows come last.
void AddFused(Recipe& recipe, std::vector<PrimitiveCall> calls, int64_t rows);

}  // namespace oarlock::cuda
