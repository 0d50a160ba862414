// Helpers for batch rules, which write an op for all steps of a loop at once; see BatchRule. Every
// size is known when they run.
#pragma once

#include <vector>

#include "framework/registry.h"
#include "operators/ops.h"

namespace oarlock {

// Inserts axes of size 1 after the step axis, up to this rank, so that the remaining axes broadcast
// as they did within a step.
inline Value WithStepRank(Value x, int rank) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + 1, rank - x.rank(), 1);
  return x.rank() == rank ? x : Reshape(x, SizesOf(shape));
}

// Broadcasts the inputs that have no step axis over `steps` steps, so that all inputs have one.
inline Values WithSteps(Inputs in, const std::vector<bool>& has_steps, int64_t steps) {
  Values inputs(in.begin(), in.end());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!has_steps[i]) inputs[i] = BroadcastTo(in[i], SizesOf(in[i].shape().Prepend(steps)));
  }
  return inputs;
}

// The batch rule of an op that keeps its input's rank and works along "axis": the axis moves up by
// one.
inline BatchRule AlongNextAxis(const char* op) {
  return [op](Inputs in, Attrs attrs, const std::vector<bool>&, const Shape& output) {
    attrs.Set("axis", attrs.Axis("axis", output.rank() - 1) + 1);
    return Call(op, {in.begin(), in.end()}, attrs);
  };
}

}  // namespace oarlock
