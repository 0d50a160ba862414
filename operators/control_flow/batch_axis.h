// Decides whether the first axis of a step input is the batch axis. Its size alone cannot tell: a
// position encoding, for instance, may have as many elements as the batch has rows. So this looks
// at what the step does with the axis.
#pragma once

#include <optional>
#include <vector>

#include "framework/program.h"

namespace oarlock {

// Returns true if the first axis of `row` becomes the first axis of all `results` that it reaches,
// and false if it becomes another axis. Returns nothing if it reaches no result, as when a matrix
// product sums over it.
std::optional<bool> EndsAsFirstAxis(const Block& step, const Var& row,
                                    const std::vector<Var*>& results);

}  // namespace oarlock
