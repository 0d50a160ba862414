// Short ways for lowerings to work along one axis. Axes count from the start, and any size may be
// unknown.
#pragma once

#include "framework/value.h"
#include "operators/size.h"

namespace oarlock {

// The sizes of `x`, with another one at `axis`.
Sizes SizesWith(Value x, int axis, const Size& size);
// 0, 1, ... along `axis`, with axes of size 1 after it, so that it broadcasts against `x`.
Value PositionsAlong(Value x, int axis);
// For each element of the last two axes, which diagonal it is on.
Value Diagonals(Value x);

Value Flattened(Value x);
Value WithAxisMoved(Value x, int from, int to);
Value ReversedAlong(Value x, int axis);

// The positions `indices` of an axis, clamped to it. Their axes take its place.
Value Take(Value x, int axis, Value indices);
// Adds axes of size 1, so that `row` broadcasts against those that follow `axis` in `x`.
Value Along(Value row, Value x, int axis);

}  // namespace oarlock
