// Cuts long loops into segments (Gruslys et al., 2016).
//
// A loop becomes a loop over segments, with a short copy of itself inside. Only the states that
// each segment starts from are kept. The gradient visits the segments in reverse, and replays each
// one forward before it goes back through it. That replay may be cut in turn.
//
//   loop 100 steps { f }                  loop 10 segments { stack h; loop 10 steps { f } }
//   grad_loop 100 steps { df }     =>     grad_loop 10 segments, from each stacked h {
//                                           loop 10 steps { f }
//                                           grad_loop 10 steps { df }
//                                         }
//
// The loop passes then work on one segment at a time. A weight's gradient becomes a sum of one
// product for each segment, which rounds differently from a single product.
//
// A sequence that is gathered from a small table is gathered in each segment, and its gradient is
// scattered there, so that the rules of simplify/small_tables.h apply to the segment.
#pragma once

#include <span>

#include "executor/compiler/ir/graph.h"

namespace oarlock {

// Runs between Prepare and OptimizeLoops, on the loops of closed regions. `lengths` are those
// wanted for the segments, outermost first.
void CutIntoSegments(Graph& graph, std::span<const int64_t> lengths);

// The steps of the longest loop that it could cut, or 0.
int64_t LongestCuttableLoop(const Graph& graph);

}  // namespace oarlock
