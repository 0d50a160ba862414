// Lining a vector up with one axis of a tensor.
#pragma once

#include <string_view>

#include "operators/ops.h"

namespace oarlock {

// `entries` in a shape that broadcasts along `axis` of x. `what` names an entry, for the error.
inline Value AlongAxis(Value entries, Value x, int axis, std::string_view what) {
  Require(Compatible(entries.shape(), Shape{x.shape()[axis]}), "there must be one ", what,
          " for each position along axis ", axis);
  Sizes shape(x.rank() - axis, 1);
  shape[0] = SizeOf(entries, 0);
  return Reshape(entries, shape);
}

}  // namespace oarlock
