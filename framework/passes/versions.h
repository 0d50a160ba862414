// This pass gives a name of its own to each value that is later overwritten. Gradient ops come
// after the forward ops and read values by name, so they could not reach such a value otherwise:
//
//   y = x * w                  y = x * w
//   x = x + 1          =>      x@OLD = assign(x)
//                              x = x + 1
//
// The gradient of y then reads x@OLD. This costs nothing at run time, since `assign` moves no data.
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
  // For each overwritten variable, the variables that hold its earlier values, oldest first.
  std::unordered_map<const Var*, std::vector<Var*>> earlier;

  Var* First(Var* var) const;
};

// Inserts an `assign` before each op that overwrites a value. `blocks` are treated as one sequence
// of ops: each continues from the end of the one before, as a branch under construction continues
// its enclosing block.
Versions NameVersions(const std::vector<Block*>& blocks);

}  // namespace oarlock
