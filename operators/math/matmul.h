// What matrix products share with the compiler's rules.
#pragma once

#include "framework/value.h"

namespace oarlock {

// Swaps the last two axes.
Value Flip(Value x);

}  // namespace oarlock
