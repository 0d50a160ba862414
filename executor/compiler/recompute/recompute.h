// The passes of recomputation. They run after OptimizeLoops, and change no value.
#pragma once

#include "executor/compiler/recompute/choose.h"

namespace oarlock {

// Has each gradient loop recompute values of its step, so that the forward loop need not stack
// them. Recomputation goes back no further than the step's own states and inputs. Returns whether
// anything changed.
bool RecomputeInLoops(Graph& graph, const Pricing& pricing);

// The same for the blocks of `cond` and `while`, such as a branch that holds a whole training step.
bool RecomputeInBlocks(Graph& graph, const Pricing& pricing);
// In each such block, takes the decisions with the smallest peak found, whatever time they cost.
bool ShrinkBlocks(Graph& graph, bool fused);

// Recomputes in the root, either by a pricing or by decisions that were chosen on the root's tape.
bool RecomputeInRoot(Graph& graph, const Pricing& pricing);
void RecomputeInRoot(Graph& graph, const Decisions& decisions);

// Moves each update of the optimizer to where its gradient is ready and nothing can fail or needs
// the old weight any more. The gradients then need not all be held at once.
void UpdateEarly(Graph& graph);

}  // namespace oarlock
