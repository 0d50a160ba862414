// Convolution and pooling, as calls of cuDNN where it supports them. The operands must be dense.
#pragma once

#include "operators/cuda/recipe.h"

namespace oarlock::cuda {

void AddConvolution(Recipe& recipe, const PrimitiveCall& call);
// pick_maxima and spread_maxima.
void AddMaxima(Recipe& recipe, const PrimitiveCall& call);

}  // namespace oarlock::cuda
