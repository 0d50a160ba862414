// Replaces each run of steps of one width in a tile program by one generated step, whose values
// stay in registers. A run ends where a step needs a whole row of an earlier one:
//
//   t0 = x * w; t1 = exp(t0)
//   s = sum of each row of t1      =>      t1, s = generated(x, w)
//   t2 = t1 / s; y = t2 + b                y = generated(t1, s, b)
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
  std::optional<VectorForm> form;
  // The output, then the inputs. A reduction of columns reads the row that it updates.
  SmallVector<StepOperand, 4> operands;
  bool flushes = false;
};

// `meanings` go with the program's steps.
void GenerateSteps(TileProgram& program, std::span<const StepMeaning> meanings, Isa isa);

}  // namespace oarlock::cpu
