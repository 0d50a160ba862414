// What lowering needs to know of a program, whatever its sizes. It is worked out once, so that a
// new shape costs nothing for the ops that lowering skips.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "executor/compiler/lowering/layers.h"
#include "framework/program.h"

namespace oarlock {

// The program must outlive it, and must not change.
class ProgramAnalysis {
 public:
  ProgramAnalysis(const Program& program, const std::vector<std::string>& fetches);

  const Program& program() const { return program_; }
  const std::vector<const Var*>& feeds() const { return feeds_; }
  const std::vector<const Var*>& fetches() const { return fetches_; }
  const std::vector<const Var*>& persistables() const { return persistables_; }

  // The variable's elements if a `constant` op is all that writes it, and otherwise null.
  const Tensor* ConstantOf(const Var& var) const {
    const int number = ConstantNumber(var.index);
    return number == kNoConstant ? nullptr : constants_[number];
  }
  // The same by the variable's index, as an index into constants(). Equal small ones have the same.
  static constexpr int kNoConstant = -1;
  int ConstantNumber(int var) const { return vars_[var].constant; }
  const std::vector<const Tensor*>& constants() const { return constants_; }
  bool IsSingleAssignment(const Var& var) const { return vars_[var.index].writes == 1; }

  // An op, with its position in a preorder walk of all blocks.
  struct Step {
    const Op* op;
    int position;
    const LayerCall* layer = nullptr;  // Set if a repeated layer starts here.
    // Set for an op with one output that may be arithmetic on sizes. Ops of one form compute the
    // same function. With the indices of the variables, lowering need not touch the op to repeat
    // that.
    int form = kNoForm;
    bool reads_shape = false;  // The op is `shape`.
    SmallVector<int, 4> inputs = {};
    int output = 0;

    static constexpr int kNoForm = -1;
  };
  // The block's ops, less those for which ConstantOf speaks.
  const std::vector<Step>& StepsOf(const Block& block) const { return steps_[block.index]; }
  // Whether an op at or after the position may read the variable, or only its shape.
  bool IsRead(int var, int position) const { return vars_[var].last_read >= position; }
  bool IsMentioned(const Var& var, int position) const {
    return vars_[var.index].last_mention >= position;
  }

 private:
  struct VarFacts {
    int constant = kNoConstant;
    int writes = 0;
    int last_read = -1;
    int last_mention = -1;
  };

  void Walk(const Block& block, int& position, std::unordered_map<const Block*, const Op*>& loops);
  void NumberConstants();
  void NumberForms();
  void NoteRead(const Var& var, int position);

  const Program& program_;
  std::vector<const Var*> feeds_;
  std::vector<const Var*> fetches_;
  std::vector<const Var*> persistables_;
  std::vector<VarFacts> vars_;
  std::vector<const Tensor*> constants_;
  std::vector<std::vector<Step>> steps_;
  std::vector<std::vector<LayerCall>> layers_;
};

}  // namespace oarlock
