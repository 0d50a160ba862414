// A whole loop over a few numbers, such as a simulator's, as one kernel. Finding a step's operands
// would cost a nested executor far more than the arithmetic, so here they live in one register
// file. Equal ops that are ready together run as one batch, which lets four sines share a vector.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "framework/kernel.h"

namespace oarlock::cpu {

// Operands with a negative buffer are the step's own. The others are the kernel's.
struct ScalarLoop {
  struct State {
    Operand first;  // Dense.
    int previous;
    int next;
    int last;
  };
  struct Sequence {
    Operand whole;
    int row;  // Starts at the row's first element, with the strides of the whole.
  };
  struct Stack {
    int row;
    Operand whole;
  };

  int64_t steps = 0;
  bool reverse = false;
  std::vector<PrimitiveCall> calls;
  std::vector<State> states;
  std::vector<Sequence> sequences;
  std::vector<Stack> stacks;
};

// Whether the call is elementwise, and small enough to be done an element at a time.
bool FitsScalarLoop(const PrimitiveCall& call);

std::unique_ptr<Kernel> MakeScalarLoopKernel(const ScalarLoop& loop);

}  // namespace oarlock::cpu
