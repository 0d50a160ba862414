// Infers the output types of a `cond` or a `while` before it runs.
#pragma once

#include <exception>
#include <optional>
#include <span>
#include <vector>

#include "framework/program.h"

namespace oarlock {

using Types = std::vector<TensorType>;

// The outcome of lowering one of the op's blocks for the shapes that it is first called with.
struct BlockOutcome {
  Types results;
  std::exception_ptr error = nullptr;  // Set if the block is invalid for those shapes.
  const Op* dynamic = nullptr;         // The op in it that needs a size from data.
};

// Returns the types of the op's outputs, or nullopt if their shapes depend on data. `params` are
// the types of the op's inputs after the first.
std::optional<Types> CallOutputTypes(const Op& op, const Types& params,
                                     std::span<const BlockOutcome> blocks);

}  // namespace oarlock
