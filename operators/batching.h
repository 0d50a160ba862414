// What the rules that write an op for all steps of a loop share; see BatchRule. Every size is
// known.
#pragma once

#include <vector>

#include "framework/registry.h"
#include "operators/ops.h"

namespace oarlock {

// Adds axes of size 1 after the steps, up to this rank, so that the rest broadcasts as it did.
inline Value WithStepRank(Value x, int rank) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + 1, rank - x.rank(), 1);
  return x.rank() == rank ? x : Reshape(x, SizesOf(shape));
}

// Repeats for each step the inputs that are the same in all.
inline Values WithSteps(Inputs in, const std::vector<bool>& has_steps, int64_t steps) {
  Values inputs(in.begin(), in.end());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!has_steps[i]) inputs[i] = BroadcastTo(in[i], SizesOf(in[i].shape().Prepend(steps)));
  }
  return inputs;
}

// For an op that keeps its input's rank and works along `axis`.
inline BatchRule AlongNextAxis(const char* op) {
  return [op](Inputs in, Attrs attrs, const std::vector<bool>&, const Shape& output) {
    attrs.Set("axis", attrs.Axis("axis", output.rank() - 1) + 1);
    return Call(op, {in.begin(), in.end()}, attrs);
  };
}

}  // namespace oarlock
