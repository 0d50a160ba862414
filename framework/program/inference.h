// Working out an op's outputs without running a program.
#pragma once

#include <vector>

#include "framework/registry.h"

namespace oarlock {

// The types of the outputs of an op without a block, given checked attributes. Small integer
// tensors are carried by value, so that sizes computed from shapes stay known.
std::vector<ValueInfo> InferOutputs(const OpDef& def, Inputs inputs, const Attrs& attrs);

// The elements of an int64 vector of sizes, with kUnknownElement for those that are not known.
Ints KnownElements(Value sizes);

}  // namespace oarlock
