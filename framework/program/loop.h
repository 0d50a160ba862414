// Type inference for loops with a step block. Op::body describes the parts of such a loop.
#pragma once

#include <vector>

#include "framework/program.h"

namespace oarlock {

// Checks a loop against its block, and returns the types of its outputs.
std::vector<ValueInfo> InferLoop(const Op& op);

// The number of steps, or kUnknownSize, from a loop's first input.
int64_t StepCount(const ValueInfo& steps);

// The type of one row of a sequence that must have `steps` of them.
TensorType StepType(const TensorType& sequence, int64_t steps);

// Checks that a state keeps its type from one step to the next.
void CheckState(const std::string& name, const TensorType& previous, const TensorType& next);

}  // namespace oarlock
