// Short ways for lowerings to work along one axis. Axes count from the start, and any size may be
// unknown.
#pragma once

#include "framework/program/value.h"
#include "operators/size.h"

namespace oarlock {

// The sizes of `x`, with the size of `axis` replaced by `size`.
Sizes SizesWith(Value x, int axis, const Size& size);
// 0, 1, ... along `axis`, with axes of size 1 after it, so that it broadcasts against `x`.
Value PositionsAlong(Value x, int axis);
// For each element of the last two axes, which diagonal it is on.
Value Diagonals(Value x);

Value Flattened(Value x);
Value WithAxisMoved(Value x, int from, int to);
Value ReversedAlong(Value x, int axis);

// Gathers the positions `indices` along an axis, clamping them to its range. The axes of `indices`
// replace that axis.
Value Take(Value x, int axis, Value indices);
// The reverse of Take: `x`, with `part` added at the positions `indices` along an axis.
Value AddAlong(Value x, int axis, Value indices, Value part);
// Appends axes of size 1 to `row`, one for each axis of `x` after `axis`, so that it broadcasts
// against them.
Value Along(Value row, Value x, int axis);

}  // namespace oarlock
