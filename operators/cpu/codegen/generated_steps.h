// Replaces each run of elementwise steps in a tile program by one generated step, whose values stay
// in registers:
//
//   t0 = x * w; t1 = t0 + b; t2 = tanh(t1)      =>      t2 = generated(x, w, b)
//   s = sum of each row of t2                           s = sum of each row of t2
//
// The numbers of rows and columns and the strides are arguments of the code, so plans of all shapes
// share it.
#pragma once

#include <span>
#include <vector>

#include "operators/cpu/fused/tile_program.h"

namespace oarlock::cpu {

// An operand of a step.
struct StepOperand : VectorStep::Operand {
  int64_t columns;
  DType dtype;
  // Names the tensor. Those in scratch have numbers from 0, and share the slots of scratch.
  int tensor;
  int slot = -1;
};

// What a step of a tile program computes.
struct StepMeaning {
  std::optional<VectorForm> elementwise;
  SmallVector<StepOperand, 4> operands;  // The output, then the inputs.
};

// `meanings` go with the program's steps.
void GenerateSteps(TileProgram& program, std::span<const StepMeaning> meanings, Isa isa);

}  // namespace oarlock::cpu
