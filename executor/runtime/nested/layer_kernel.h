// The kernel of a repeated layer. It points the slots of a plan that all equal layers share at its
// own operands, and runs that plan; see executor/compiler/lowering/layers.h.
#pragma once

#include <memory>
#include <vector>

#include "executor/runtime/block_executor.h"

namespace oarlock {

struct SharedLayer {
  explicit SharedLayer(BlockPlan plan);

  BlockExecutor executor;
  std::vector<std::byte*> constants;  // For each slot: its constant, or null.
};

class LayerKernel final : public Kernel {
 public:
  // `first` is the layer's first op. It and `links` must outlive the kernel.
  LayerKernel(const Op& first, const Links& links, std::shared_ptr<const SharedLayer> layer);

  void Run(const Buffers& buffers, KernelContext& context) const override;

 private:
  const Op& first_;
  const Links& links_;
  std::shared_ptr<const SharedLayer> layer_;
  int64_t arena_;  // The workspace holds the table of slots, and then the arena.
};

}  // namespace oarlock
