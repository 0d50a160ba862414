#include "executor/runtime/nested/branch_kernel.h"

#include <algorithm>
#include <utility>

namespace oarlock {

size_t ChosenBranch(const Links::Link& selector, size_t branches, const Buffers& buffers,
                    const RunContext& context) {
  const std::byte* const address = AddressOf(selector, buffers);
  const bool is_bool = selector.bytes == 1;
  const uint64_t index = is_bool ? (context.ReadScalar<uint8_t>(address) != 0 ? 0 : 1)
                                 : context.ReadScalar<uint64_t>(address);
  return std::min<uint64_t>(index, branches - 1);
}

BranchKernel::BranchKernel(const Op& op, const Links& links, std::vector<BlockPlan> plans)
    : links_(links) {
  branches_.reserve(plans.size());
  needs_.waits = true;
  for (size_t i = 0; i < plans.size(); ++i) {
    const NestedBlock& branch = branches_.emplace_back(op, *op.blocks[i], std::move(plans[i]));
    const Needs own = branch.needs();
    needs_.scratch_bytes = std::max(needs_.scratch_bytes, own.scratch_bytes);
    needs_.workspace_bytes =
        std::max(needs_.workspace_bytes, branch.table_bytes() + branch.arena_bytes());
    needs_.nanoseconds = std::max(needs_.nanoseconds, own.nanoseconds);
    needs_.uses_threads |= own.uses_threads;
  }
}

void BranchKernel::Run(const Buffers& buffers, KernelContext& context) const {
  RunContext inner = static_cast<RunContext&>(context).Nested();
  const size_t index = ChosenBranch(links_.inputs.front(), branches_.size(), buffers, inner);
  if (links_.errors[index]) std::rethrow_exception(links_.errors[index]);
  const NestedBlock& branch = branches_[index];
  std::vector<std::byte*> spare;
  std::byte** const slots = branch.Enter(buffers, context.workspace,
                                         context.workspace + branch.table_bytes(), inner, spare);
  for (size_t i = 0; i < links_.outputs.size(); ++i)
    slots[branch.plan().result_slots[i]] = AddressOf(links_.outputs[i], buffers);
  branch.Run(slots, inner);
}

}  // namespace oarlock
