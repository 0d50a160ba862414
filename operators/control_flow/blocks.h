// What the operators with blocks share.
#pragma once

#include <vector>

#include "framework/program.h"

namespace oarlock {

std::vector<Var*> VarsOf(Inputs values);
Values ValuesOf(const std::vector<Var*>& vars);

// The outer variables that the blocks overwrite, each once.
std::vector<Var*> OuterWrites(const std::vector<Block*>& blocks);

// Derives from `key` a key that differs for each step and iteration of the enclosing loops that are
// being built.
Value KeyOfThisStep(Value key);

}  // namespace oarlock
