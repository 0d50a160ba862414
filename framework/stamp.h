// A clock for the whole process, by which edits, declarations and writes are put in order.
#pragma once

#include <cstdint>

namespace oarlock {

// Returns a stamp that is greater than zero and than every earlier stamp.
uint64_t NewStamp();

}  // namespace oarlock
