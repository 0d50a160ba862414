// Some work is done twice in a run: a gradient computes its branch or its trip again, and a stretch
// repeats what it needs of the stretch before. An effect must still happen once. So an op with
// effects has the attribute "replayed", and where that is set it only gives what it gave at first.
#pragma once

#include <unordered_map>
#include <vector>

#include "framework/program.h"

namespace oarlock {

bool IsReplayed(const Attrs& attrs);
// Changes nothing for an op without that attribute.
Attrs Replayed(Attrs attrs);

using Renames = std::unordered_map<const Var*, Var*>;

// From each variable that a forward op reads to the one that holds that value for its gradient.
Renames ValuesRead(const Forward& op);

// Writes the ops of one of Op::blocks at the program's cursor, and returns its results. `names` say
// what stands for its params and captures. The copy overwrites none of those.
std::vector<Var*> InlineBlock(const Block& block, Renames names);
// The same, for a block that has run already.
std::vector<Var*> ReplayBlock(const Block& block, Renames names);

}  // namespace oarlock
