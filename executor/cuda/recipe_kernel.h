// The kernel that issues a recipe to the run's stream.
#pragma once

#include <atomic>
#include <map>
#include <vector>

#include "executor/compiler/ir/calls.h"
#include "executor/cuda/stream.h"
#include "executor/runtime/run_context.h"
#include "operators/cuda/recipe.h"

namespace oarlock::cuda {

inline std::byte* AddressOf(const Word& word, const Buffers& buffers, std::byte* workspace) {
  return (word.buffer == kWorkspace ? workspace : buffers[word.buffer]) + word.number;
}

// Only the executor whose plan holds this kernel may use it.
class RecipeKernel final : public Kernel {
 public:
  RecipeKernel(Recipe recipe, const Group& group);

  // Compiles the kernels and chooses the algorithms that a run will need, so that neither can fail
  // halfway through a run.
  void Prepare(CudaStream& stream) const;
  void Run(const Buffers& buffers, KernelContext& context) const override;
  bool CanOverwrite(int read, int written) const override;

  // The error that the CPU gives for the same data.
  Error Reason(const Failure& failure) const;

 private:
  bool SuitsCudnn(CudaStream& stream, const Buffers* buffers, std::byte* workspace) const;
  CUfunction FunctionOf(const Launch& launch, CudaStream& stream) const;

  Recipe recipe_;
  std::vector<PrimitiveCall> calls_;
  const Op* source_;
  mutable std::atomic_flag logged_fallback_;
  // Executors share plans, and so kernels. LockTables guards this.
  mutable std::map<std::pair<const Launch*, const Gpu*>, CUfunction> functions_;
};

}  // namespace oarlock::cuda
