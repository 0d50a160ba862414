#include "executor/runtime/nested/layer_kernel.h"

#include <algorithm>
#include <utility>

#include "executor/runtime/nested/nested_block.h"

namespace oarlock {

SharedLayer::SharedLayer(BlockPlan plan) : executor(std::move(plan)) {
  for (const Var* var : executor.plan().slots)
    constants.push_back(var != nullptr ? var->known.data() : nullptr);
}

LayerKernel::LayerKernel(const Op& first, const Links& links,
                         std::shared_ptr<const SharedLayer> layer)
    : first_(first),
      links_(links),
      layer_(std::move(layer)),
      arena_(RoundUp(std::ssize(layer_->constants) * int64_t{sizeof(std::byte*)}, kAlignment)) {
  const BlockPlan& plan = layer_->executor.plan();
  needs_ = plan.needs;
  needs_.uses_threads |= !plan.before_commit.tasks.empty();
  needs_.workspace_bytes = arena_ + plan.arena_bytes;
}

void LayerKernel::Run(const Buffers& buffers, KernelContext& context) const {
  const BlockPlan& plan = layer_->executor.plan();
  auto** const slots = reinterpret_cast<std::byte**>(context.workspace);
  std::ranges::copy(layer_->constants, slots);
  slots[0] = context.workspace + arena_;
  for (size_t i = 0; i < links_.inputs.size(); ++i)
    slots[plan.param_slots[i]] = AddressOf(links_.inputs[i], buffers);
  size_t param = links_.inputs.size();
  for (const Tensor& weight : *links_.layer_weights)
    slots[plan.param_slots[param++]] = weight.data();
  for (size_t i = 0; i < links_.outputs.size(); ++i)
    slots[plan.result_slots[i]] = AddressOf(links_.outputs[i], buffers);
  RunContext inner = static_cast<RunContext&>(context).Nested();
  try {
    layer_->executor.Run(slots, inner);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kInterrupted) throw;
    // The error names the op of the first of the equal layers.
    throw Error(
        error.kind(),
        Str(error.what(), "\n  or its counterpart in the layer that starts at ", first_.source));
  }
}

}  // namespace oarlock
