// A `cond` or `while` whose shapes are known only in a run. Its blocks cannot be regions, so the
// compiler only describes the call, and the runtime plans a block for each set of shapes that it
// meets.
#pragma once

#include <optional>
#include <vector>

#include "framework/program.h"

namespace oarlock {

// One of Op::blocks, as a function. Its arguments are its params, and then the captures that are
// not constants.
struct Closure {
  struct Capture {
    const Var* var;
    ValueInfo value;
  };

  const Block* block;
  std::vector<Capture> captures;
  bool replayed;  // An earlier stage has run it, so its effects have happened.
  int states;     // For a loop: how many of the first results are the next values of params.
};

// The call's inputs are the op's, and then the captured arguments of each closure in turn.
struct DynamicCall {
  const Op* op;
  std::vector<Closure> closures;
  // For a loop: the types of its params, as the op's inputs give them.
  std::vector<TensorType> params;
  // The types of the outputs, or nullopt if their shapes depend on data. The call then leaves the
  // outputs in the run's store under the id of its op, and its one output is that key.
  std::optional<std::vector<TensorType>> outputs;
};

}  // namespace oarlock
