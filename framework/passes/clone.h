// Copies a program, either whole or as a test clone. A test clone leaves out the backward and
// update ops, and switches each remaining op to test mode with its OpDef::for_test rule:
//
//   y = dropout(x, key)               y = dropout(x)
//   loss = mean(y)             =>     loss = mean(y)
//   ...backward and update...
#pragma once

#include <memory>
#include <vector>

#include "framework/program.h"

namespace oarlock {

std::unique_ptr<Program> Clone(const Program& program);

// Copies the ops whose role is at most `last`, and any gradient ops whose results they read. The
// copy is in test mode: dropout is off, and no training state is touched.
std::unique_ptr<Program> CloneForTest(const Program& program, Role last = Role::kForward);

// Copies the root's ops whose ids are in [first, last), to run them apart from the others. What
// they read from earlier ops becomes data. They draw the random numbers that they would in a
// program of their own.
std::unique_ptr<Program> CloneRange(const Program& program, int64_t first, int64_t last);

// Copies chosen ops into a new program. Variables and blocks are copied when first asked for.
class ProgramCopier {
 public:
  explicit ProgramCopier(const Program& source);

  Var* Copy(const Var* var);
  std::vector<Var*> Copy(const std::vector<Var*>& vars);
  // Copies the block without its params, results and ops.
  Block* Copy(const Block* block);
  // Appends `op` to the copy of `block`, and replaces its variables and blocks with their copies.
  Op& Copy(Op op, const Block& block);

  std::unique_ptr<Program> Finish() { return std::move(copy_); }

 private:
  std::unique_ptr<Program> copy_;
  std::vector<Var*> vars_;
  std::vector<Block*> blocks_;
};

}  // namespace oarlock
