// Matrix products, as calls of cuBLAS.
#pragma once

#include "operators/cuda/recipe.h"

namespace oarlock::cuda {

// An operand whose layout cuBLAS does not support goes through a dense staging buffer.
void AddProduct(Recipe& recipe, const PrimitiveCall& call);

}  // namespace oarlock::cuda
