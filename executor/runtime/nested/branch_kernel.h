// The kernel of a `cond` of fixed shapes. The chosen branch writes straight into its outputs.
#pragma once

#include <vector>

#include "executor/runtime/nested/nested_block.h"

namespace oarlock {

class BranchKernel final : public Kernel {
 public:
  // `links` must outlive it.
  BranchKernel(const Op& op, const Links& links, std::vector<BlockPlan> plans);

  void Run(const Buffers& buffers, KernelContext& context) const override;

  const std::vector<NestedBlock>& branches() const { return branches_; }

 private:
  const Links& links_;
  std::vector<NestedBlock> branches_;
};

// Returns the index of the branch that the selector, a bool or an int64, chooses; see
// operators/control_flow/cond.cc.
size_t ChosenBranch(const Links::Link& selector, size_t branches, const Buffers& buffers,
                    const RunContext& context);

}  // namespace oarlock
