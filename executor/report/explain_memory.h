// The part of an explanation's text that is about memory.
#pragma once

#include <iosfwd>

#include "executor/explain.h"

namespace oarlock {

// What is kept and what is recomputed, by source line, and a chart of the bytes in use over time.
void PrintMemory(std::ostream& out, const Explanation& plan);

}  // namespace oarlock
