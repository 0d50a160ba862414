// What the operators with blocks share.
#pragma once

#include <vector>

#include "framework/program.h"

namespace oarlock {

std::vector<Var*> VarsOf(Inputs values);
Values ValuesOf(const std::vector<Var*>& vars);

// The outer variables that the blocks overwrite, each once.
std::vector<Var*> OuterWrites(const std::vector<Block*>& blocks);

// From a key, another one for each step and trip of the loops that are being built around it.
Value KeyOfThisStep(Value key);

// The gradient rule of a gradient loop.
Values RefuseSecondGradient(const Forward& op, Inputs dy);

}  // namespace oarlock
