// This pass copies a block's ops to the program's cursor, under new names, so that they can be
// computed again without repeating their effects:
//
//   h = tanh(x)        =>      h@AGAIN = tanh(x)
//   y = print(h)               y@AGAIN = print(h@AGAIN, replayed=true)
//
// Some work is done twice in a run: a gradient recomputes its branch or its iteration. An effect
// must still happen only once. So an op with effects has an OpDef::replay_flag. When that attribute
// is true, the op skips its effect and only returns the results of its first execution.
#pragma once

#include <unordered_map>
#include <vector>

#include "framework/program.h"

namespace oarlock {

bool IsReplayed(const Op& op);
// Returns the op's attributes with its replay flag set, if it has one.
Attrs Replayed(const Op& op);

using Renames = std::unordered_map<const Var*, Var*>;

// Maps each variable that a forward op reads to the variable that holds the same value when the
// gradient runs. The two differ if the variable is overwritten later; see versions.h.
Renames ValuesRead(const Forward& op);
// The same, where `reads` has that variable for each of Op::Reads.
Renames Renamed(const Op& op, const std::vector<Var*>& reads);

// Copies the ops of one of Op::blocks to the program's cursor, and returns the copy's results.
// `names` maps the block's params and captures to the variables to use in their place. The copy
// overwrites none of those variables.
std::vector<Var*> InlineBlock(const Block& block, Renames names);
// As InlineBlock, for a block that has already run: its ops with effects are marked as replays.
std::vector<Var*> ReplayBlock(const Block& block, Renames names);
// As ReplayBlock, for a step block and then its gradient block, which reads the step's variables.
// Returns the results of the second.
std::vector<Var*> ReplayStepAndGradient(const Block& gradient, Renames names);
// Copies an op that has run to the program's cursor, with its blocks, and returns the copy's
// outputs. The copy reads `reads` in place of Op::Reads, and overwrites nothing.
std::vector<Var*> ReplayOp(const Op& op, const std::vector<Var*>& reads);
// As InlineBlock, for all ops of another program. `names` maps its data and persistables. Returns
// the copies of `results`.
std::vector<Var*> InlineProgram(Program& into, const Program& source, Renames names,
                                const std::vector<Var*>& results);

}  // namespace oarlock
