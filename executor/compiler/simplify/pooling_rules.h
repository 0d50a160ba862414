// The gradient of a max pooling is zero except at the maxima. These rules move work on it to the
// pooled image, which is several times smaller:
//
//   d = spread_maxima(x, dy)            e = where(0 < pick_maxima(x, x), dy, 0)
//   dx = where(0 < x, d, 0)      =>     dx = spread_maxima(x, e)
//   db = sum(dx, over pixels)           db = sum(e, over pixels)
#pragma once

#include "executor/compiler/simplify/rules.h"

namespace oarlock {

Value GateBeforeSpreading(const Match& match);
Value SumBeforeSpreading(const Match& match);

}  // namespace oarlock
