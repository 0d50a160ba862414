// How a composite rejects bad data.
#pragma once

#include "framework/value.h"

namespace oarlock {

// The same int64 indices, none of which may be negative. A run in which `valid`, which broadcasts
// against them, is false anywhere fails with `reason`.
Value CheckedIndices(Value indices, Value valid, const char* reason);

}  // namespace oarlock
