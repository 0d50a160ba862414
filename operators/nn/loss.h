// What the losses share.
#pragma once

#include "framework/program/value.h"

namespace oarlock {

// The mean of the losses, their sum, or all of them, as the attribute "reduction" says.
Value Reduced(Value losses, const Attrs& attrs);

}  // namespace oarlock
