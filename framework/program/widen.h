// No kernel does arithmetic on a storage type (see dtype.h). An op on one stands for the same op
// between casts:
//
//                                   a = cast(x, float32)
//   y: float16 = softmax(x)   =>    b = softmax(a)
//                                   y = cast(b, float16)
//
// So a composite rounds once, at its end. Narrow integers wrap around, which gives the same result
// at any step, so for them only primitives are widened.
#pragma once

#include "framework/registry.h"

namespace oarlock {

// `attrs` must have been checked.
bool NeedsWidening(const OpDef& def, Inputs inputs, const Attrs& attrs);

Values EmitWidened(Builder& builder, const OpDef& def, Inputs inputs, Attrs attrs);

}  // namespace oarlock
