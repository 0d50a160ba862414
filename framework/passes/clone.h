// Copies of a program.
#pragma once

#include <memory>
#include <vector>

#include "framework/program.h"

namespace oarlock {

std::unique_ptr<Program> Clone(const Program& program);

// The ops up to the role `last`, with the gradients that they read, in test mode: dropout is off,
// and no training state is touched.
std::unique_ptr<Program> CloneForTest(const Program& program, Role last = Role::kForward);

// Copies chosen ops into a new program. Variables and blocks are copied when first asked for.
class ProgramCopier {
 public:
  explicit ProgramCopier(const Program& source);

  Var* Copy(const Var* var);
  std::vector<Var*> Copy(const std::vector<Var*>& vars);
  // Without its params, results and ops.
  Block* Copy(const Block* block);
  // Appends an op that is made of the source's variables and blocks.
  Op& Copy(Op op, const Block& block);

  std::unique_ptr<Program> Finish() { return std::move(copy_); }

 private:
  std::unique_ptr<Program> copy_;
  std::vector<Var*> vars_;
  std::vector<Block*> blocks_;
};

}  // namespace oarlock
