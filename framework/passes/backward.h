// Reverse-mode differentiation. This pass visits the forward ops from last to first, and appends
// the gradient of each to the program as ordinary ops. In outline:
//
//   h = x * w                 h = x * w
//   y = exp(h)        =>      y = exp(h)
//                             dy = ones_like(y)
//                             dh = dy * y
//                             dw = dh * x
//
// Gradient ops read the forward values that they need by name and save nothing. The compiler
// decides which of those values are kept and which are recomputed.
#pragma once

#include <utility>
#include <vector>

#include "framework/program.h"

namespace oarlock {

// Returns the gradient of the sum of `targets` with respect to each of `inputs`, or an empty Value
// for an input that the targets do not depend on. `weights` multiply the targets, and default to
// ones. No gradient flows through `stops`, or through a variable that is marked stop_gradient.
// Inside a loop they are those of one step, with its states held fixed.
Values Gradients(const Values& targets, const Values& inputs, const Values& weights = {},
                 const Values& stops = {});

struct ParameterGradient {
  Value parameter;
  Value gradient;
};

// Appends the gradients of a one-element loss, named "<parameter>@GRAD", for those of `parameters`
// that the loss depends on. By default `parameters` are all trainable parameters.
std::vector<ParameterGradient> AppendBackward(Value loss, Values parameters = {},
                                              const Values& stops = {});

// Appends the gradient of `block` at the program's cursor. The gradient rules of ops with blocks
// call this. `seeds` are the gradients of variables at the block's end. Returns the gradient of
// each of `sources`, with respect to the first value that the variable has in the block.
Values DifferentiateBlock(Block& block, const std::vector<std::pair<Var*, Value>>& seeds,
                          const std::vector<Var*>& sources);

}  // namespace oarlock
