// A block of an instruction, with the nested executor that runs it.
#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "executor/runtime/block_executor.h"

namespace oarlock {

// The block runs in a frame, which starts with a table of addresses for its slots.
class NestedBlock {
 public:
  NestedBlock(const Op& op, const Block& block, BlockPlan plan);

  const BlockPlan& plan() const { return executor_.plan(); }
  // Each outer buffer that it reads: its slot, and its number among the op's buffers.
  const std::vector<std::pair<int, int>>& outer() const { return outer_; }
  int64_t table_bytes() const {
    return RoundUp(std::ssize(plan().slots) * int64_t{sizeof(std::byte*)}, kAlignment);
  }
  int64_t arena_bytes() const { return RoundUp(plan().arena_bytes, kAlignment); }

  // Returns the table, with the arena and the outer buffers set. The caller sets the slots of the
  // params and results. See RunContext::AddressTable for `spare`.
  std::byte** Enter(const Buffers& buffers, std::byte* frame, std::byte* arena,
                    const RunContext& context, std::vector<std::byte*>& spare) const;
  void Run(std::byte* const* slots, RunContext& context) const { executor_.Run(slots, context); }

  // What the instruction needs for one run of the block, apart from its frame.
  Kernel::Needs needs() const;

 private:
  BlockExecutor executor_;
  std::vector<std::pair<int, int>> outer_;
};

inline std::byte* AddressOf(const Links::Link& link, const Buffers& buffers) {
  return buffers[link.buffer] + link.offset;
}

}  // namespace oarlock
