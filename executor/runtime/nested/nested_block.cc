#include "executor/runtime/nested/nested_block.h"

#include <unordered_map>

namespace oarlock {

NestedBlock::NestedBlock(const Op& op, const Block& block, BlockPlan plan)
    : executor_(std::move(plan)) {
  const std::vector<const Var*>& slots = executor_.plan().slots;
  std::unordered_map<const Var*, int> slot_of;
  for (int slot = 1; slot < std::ssize(slots); ++slot) {
    if (slots[slot]->block != &block) slot_of.emplace(slots[slot], slot);
  }
  for (int buffer = 0; !slot_of.empty() && buffer < std::ssize(op.inputs); ++buffer) {
    if (const auto found = slot_of.extract(op.inputs[buffer]))
      outer_.emplace_back(found.mapped(), buffer);
  }
}

std::byte** NestedBlock::Enter(const Buffers& buffers, std::byte* frame, std::byte* arena,
                               const RunContext& context, std::vector<std::byte*>& spare) const {
  std::byte** const slots = context.AddressTable(frame, plan().slots.size(), spare);
  slots[0] = arena;
  for (const auto& [slot, buffer] : outer_) slots[slot] = buffers[buffer];
  return slots;
}

Kernel::Needs NestedBlock::needs() const {
  Kernel::Needs needs = plan().needs;
  needs.uses_threads |= !plan().before_commit.tasks.empty();
  return needs;
}

}  // namespace oarlock
