// A gradient loop reads the values of its forward loop by name, so it cannot be differentiated as
// it stands. This pass writes it again as ordinary loops, which can be. For a StaticRNN:
//
//   loop(h) { y = tanh(h); h = y }             hs = loop(h) { stack h; h = tanh(h) }
//   grad_loop(dh) { dh = f(dh, y) }     =>     loop(dh, h in hs) { y = tanh(h); dh = f(dh, y) }
//
// A `while` at the root is first run to count its iterations, and then treated the same way. Inside
// another block a size may not depend on data, so there each iteration's state is computed again
// from the first, which takes time quadratic in the count.
#pragma once

#include <vector>

#include "framework/passes/versions.h"

namespace oarlock {

// The loop whose gradient this op is, or null if it is no gradient loop.
const Op* ForwardLoopOf(const Op& op);

// Appends ops at the program's cursor that compute the outputs of `gradient`, and returns those.
std::vector<Var*> AsOrdinaryLoops(const VersionedOp& gradient, const VersionedOp& forward);

}  // namespace oarlock
