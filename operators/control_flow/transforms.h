// Transforms of functions, as in JAX. They build ordinary ops, so they compose in any order, inside
// and through loops and branches.
//
//   const auto energy = [](const Values& x) { return Values{Sum(x[0] * x[0])}; };
//   Value gradient = Grad(energy)({x})[0];
//   Value hessians = Vmap(Hessian(energy))({many})[0];
//
// Forward mode is the gradient of a gradient, which is linear in its seed, and Vmap is a loop that
// the compiler batches. So no operator needs a rule for either.
#pragma once

#include <functional>
#include <vector>

#include "framework/program.h"

namespace oarlock {

using Function = std::function<Values(const Values&)>;

// The gradient of the function's one element with respect to each argument.
Function Grad(Function function);
// For each result in turn, its Jacobian with respect to each argument. The result's axes come
// first.
Function JacFwd(Function function);
Function JacRev(Function function);
Function Hessian(Function function);
// Maps the function over the first axis of each argument, and stacks its results.
Function Vmap(Function function);

struct Derivative {
  Values results;
  Values derivatives;
};
// The results, and their derivatives along `tangents`.
Derivative Jvp(const Function& function, const Values& arguments, const Values& tangents);
// The results, and the arguments' gradients for these gradients of the results.
Derivative Vjp(const Function& function, const Values& arguments, const Values& cotangents);

// `step` maps the states and one row of each sequence to the next states and any outputs. Returns
// the last states, and then each output stacked over the steps.
Values Scan(const Function& step, const Values& first, const Values& sequences,
            bool reverse = false);

// The parts of those, for a caller that calls the function itself, on the copies that Watched
// gives. Where an output does not depend on an input, the derivative is zeros.
Values Watched(const Values& arguments);
Values PullBack(const Values& outputs, const Values& inputs, const Values& cotangents);
Values PushForward(const Values& outputs, const Values& inputs, const Values& tangents);
enum class Mode : uint8_t { kForward, kReverse };
Values Jacobians(const Values& outputs, const Values& inputs, Mode mode);

}  // namespace oarlock
