// How a composite rejects bad data.
#pragma once

#include "framework/program/value.h"
#include "operators/size.h"

namespace oarlock {

// Returns the int64 indices unchanged; none may be negative. The run fails with `reason` if
// `valid`, which broadcasts against the indices, is false anywhere.
Value CheckedIndices(Value indices, Value valid, const char* reason);

// The same for a size and one bool. Where shapes alone decide `valid`, the check is made while
// planning, and costs a run nothing.
Size CheckedSize(const Size& size, Value valid, const char* reason);

}  // namespace oarlock
