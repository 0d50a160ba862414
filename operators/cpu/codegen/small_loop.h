// Generates one loop of machine code for a whole StaticRNN or `while` whose step is small. A nested
// executor would spend more time finding the operands of such a step than computing.
#pragma once

#include <memory>
#include <vector>

#include "framework/program/kernel.h"
#include "framework/program/loop_code.h"

namespace oarlock::cpu {

// Buffers from 0 are the cursors of LoopCode::Run. Those that the step writes have negative
// numbers. No size here depends on the number of steps.
struct SmallLoop {
  struct Call : PrimitiveCall {
    bool packed = false;        // For a product: its right operand is packed.
    bool only_flushes = false;  // It multiplies by 1, to flush subnormal numbers.

    bool operator==(const Call&) const = default;
  };

  Isa isa;
  int states = 0;
  int sequences = 0;
  int outer_buffers = 0;
  bool has_predicate = false;  // The loop ends when its last state, a bool, is false.
  std::vector<Call> calls;
  std::vector<Operand> results;  // The next states, and then the rows of the stacks.

  bool operator==(const SmallLoop&) const = default;
};

// Roughly how many instructions a call adds to the step, and how many a step may have. Beyond that
// the code outgrows the instruction cache, and the kernels of a nested executor do as well.
int64_t InstructionsFor(const PrimitiveCall& call, int vector_bytes);
inline constexpr int64_t kMostStepInstructions = 4000;

// Returns null if there can be no such code. Equal loops share theirs.
std::shared_ptr<const LoopCode> GenerateLoop(const SmallLoop& loop);

}  // namespace oarlock::cpu
