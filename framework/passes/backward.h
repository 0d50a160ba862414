// Reverse-mode differentiation. Gradients are ordinary ops, appended to the program. They name the
// forward values that they need and save nothing: the planner decides what is kept.
#pragma once

#include <utility>
#include <vector>

#include "framework/program.h"

namespace oarlock {

// The gradient of the sum of `targets` for each of `inputs`; no value for one that they do not
// depend on. `weights` multiply the targets, and default to ones. No gradient passes `stops`, or a
// variable that is marked stop_gradient. They may be taken in a branch, but not in a loop.
Values Gradients(const Values& targets, const Values& inputs, const Values& weights = {},
                 const Values& stops = {});

struct ParameterGradient {
  Value parameter;
  Value gradient;
};

// The gradients of a loss of one element, named "<parameter>@GRAD", for those of `parameters` that
// it depends on. By default that is all trainable parameters.
std::vector<ParameterGradient> AppendBackward(Value loss, Values parameters = {},
                                              const Values& stops = {});

// For the gradient rule of an op with a block. Writes the gradient of `block` at the program's
// cursor. `seeds` are gradients of variables at the block's end; the result is the gradient of
// each of `sources`, at the first value that it has in the block.
Values DifferentiateBlock(Block& block, const std::vector<std::pair<Var*, Value>>& seeds,
                          const std::vector<Var*>& sources);

}  // namespace oarlock
