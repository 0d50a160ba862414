// Guesses the batch size of a StaticRNN: the number of leading rows that its step treats
// independently, so that each thread can take some rows through the whole loop. Fusion, SinkSums
// and the loop's kernel all use it. The guess comes from shapes alone, so the kernel checks every
// instruction before it splits the rows among threads.
#pragma once

#include "executor/compiler/ir/graph.h"

namespace oarlock {

// The batch size of one value of a step, whose first axis is the batch, or the batch merged with
// further axes by a reshape. It looks only at the value's producers, never at its readers, so a
// pass that changes rounding may use it.
int64_t BatchSizeOf(const GraphValue& value);

// The batch size of a whole step: that of its first state, or else of its largest result. It is 1
// if there is neither. Which states a loop has depends on the fetch list, so this may steer only
// choices that change no value.
int64_t BatchSizeOf(const Region& body);

}  // namespace oarlock
