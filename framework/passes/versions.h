// Gradient ops come after the forward ops and read values by name, so a value that is overwritten
// needs a name of its own. Giving it one costs nothing at run time: `assign` moves no data.
#pragma once

#include <unordered_map>
#include <vector>

#include "framework/program.h"

namespace oarlock {

// An op, with each variable replaced by the one that still holds that value at the block's end.
struct VersionedOp {
  const Op* op;
  std::vector<Var*> reads;
  std::vector<Var*> writes;
};

struct Versions {
  std::vector<VersionedOp> ops;
  // For each variable that is overwritten, its values in order, but for the last.
  std::unordered_map<const Var*, std::vector<Var*>> earlier;

  Var* First(Var* var) const;
};

// Inserts an `assign` before each op that overwrites a value. Each of `blocks` goes on from the end
// of the one before, as a branch that is being built does from the block around it.
Versions NameVersions(const std::vector<Block*>& blocks);

}  // namespace oarlock
