// Rewrites a graph to carry out the decision for each forward value: keep, pack or recompute.
#pragma once

#include "executor/compiler/recompute/tape.h"

namespace oarlock {

// Backward computes boolean masks from forward values, as for ReLU. This moves those nodes into the
// forward pass, so that a mask becomes an entry of the tape and can be kept in place of its inputs.
// Deciding to recompute such a mask just moves it back.
void OfferMasks(Graph& graph, const ForwardBackward& passes);

// Recomputes or unpacks each value that is not kept, once, just before the first backward node that
// needs it. Afterwards a gradient loop may read its forward loop's body, so KeepForBackward must
// run again.
void Rewrite(Graph& graph, const Tape& tape, const Decisions& decisions);

}  // namespace oarlock
