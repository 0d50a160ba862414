// What softmax shares with the losses.
#pragma once

#include "framework/program/value.h"

namespace oarlock {

// `x` less its maximum along the axis, so that exp cannot overflow. The maximum has no gradient:
// the shift cancels in every function that it serves.
Value ShiftByMaximum(Value x, int axis);

}  // namespace oarlock
