// What every target does with a model that has loaded.
#pragma once

#include "framework/model.h"

namespace oarlock::fuzz {

// Elements that serve as data, as indices and as sizes. Fails if there would be many.
Tensor SmallTensor(const TensorType& type, uint64_t salt);

// Plans the model for small feeds, and runs it unless that would take long. `salt` chooses the
// feeds and the strategy. It throws what the library throws.
void Exercise(const Model& model, uint64_t salt);

}  // namespace oarlock::fuzz
