// How a composite rejects bad data.
#pragma once

#include <string>

#include "framework/program/value.h"
#include "operators/size.h"

namespace oarlock {

// Returns the int64 indices unchanged; none may be negative. The run fails with `reason` if
// `valid`, which broadcasts against the indices, is false anywhere.
Value CheckedIndices(Value indices, Value valid, const char* reason);

// The same for a size and one bool. Where shapes alone decide `valid`, the check is made while
// planning, and costs a run nothing.
Size CheckedSize(const Size& size, Value valid, const char* reason);

// For a kernel's error: ", in step 3", if the attribute "loops" says that the first axes of `shape`
// are the steps of loops. The step is that of the element at `position`.
std::string StepOf(int64_t position, const Shape& shape, const Attrs& attrs);
[[noreturn]] void FailForIndex(const std::string& what, int64_t index, int64_t size,
                               const std::string& step);

}  // namespace oarlock
