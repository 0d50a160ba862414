// The def-use index of a program: which op writes each variable, and how often ops read it.
//
//   DefUse index(program, fetches);
//   if (const Op* conv = index.Producer(y, "conv"); conv && index.reads(y) == 1) ...
//
// The index points to the program's ops, and does not notice when a pass changes or removes one.
// The counts stay as they were, and a pass must not follow a pointer to an op that it has removed.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "framework/program.h"

namespace oarlock {

class DefUse {
 public:
  // An empty index, for a program that is still being written. It learns a block's ops when it is
  // asked for a producer there, so it can tell producers and constants, but not the counts.
  DefUse() = default;
  // The same, where no variable for which `varies` holds counts as a constant.
  explicit DefUse(std::function<bool(const Var&)> varies) : varies_(std::move(varies)) {}
  // The index of a whole program. A fetch counts as a read, and a feed as a write.
  explicit DefUse(const Program& program, const std::vector<std::string>& fetches = {});

  // A block's result counts as a read, and its param as a write.
  int reads(const Var* var) const { return UsesOf(var).reads; }
  int writes(const Var* var) const { return UsesOf(var).writes; }
  // Whether the variable is written once in a run, and has no value outside the run.
  bool IsSingleAssignment(const Var* var) const { return !var->persistable && writes(var) == 1; }
  // The op that reads the variable, if there is no other read and the two are in the same block.
  const Op* OnlyReader(const Var* var) const;

  // The last op of the variable's own block that writes it. Null for data or a block's param.
  // It sees the ops that have been appended to that block since the last call.
  const Op* Producer(const Var* var);
  // The same, but null unless the op has this type.
  const Op* Producer(const Var* var, std::string_view type);

  // The variable's elements, if it is a constant or a few small ops compute it from constants, and
  // otherwise no tensor. Each variable must be written once, unless it `varies`.
  Tensor ConstantValue(Var& var) { return ConstantValue(var, 0); }

 private:
  struct Uses {
    int reads = 0;
    int writes = 0;
    const Op* producer = nullptr;
    const Op* reader = nullptr;  // The last one in the variable's own block.
  };

  Uses UsesOf(const Var* var) const;
  void AddNewOps(const Block& block);
  Tensor ConstantValue(Var& var, int depth);

  std::function<bool(const Var&)> varies_;
  std::unordered_map<const Var*, Uses> uses_;
  std::unordered_map<const Block*, size_t> ops_added_;
  // Holds an empty tensor where evaluation has failed.
  std::unordered_map<const Var*, Tensor> computed_;
};

}  // namespace oarlock
