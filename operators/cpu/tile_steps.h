// The steps of a tile program, before they have addresses.
#pragma once

#include <span>
#include <vector>

#include "framework/kernel.h"
#include "operators/cpu/vector_library.h"

namespace oarlock::cpu {

struct TileStep {
  const PrimitiveCall* call;  // Whose output it writes.
  VectorForm form;
  std::vector<const Operand*> inputs;
};

// One step for each call, except that arithmetic whose result only one other such call reads shares
// that call's step. Cheap ops are bound by their loads and stores, and a pair needs a third fewer.
std::vector<TileStep> PairSteps(std::span<const PrimitiveCall> calls);

}  // namespace oarlock::cpu
