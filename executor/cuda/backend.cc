// The plug-in's entry.
#include "executor/cuda/host_kernel.h"
#include "executor/cuda/nvidia.h"
#include "executor/cuda/recipe_kernel.h"
#include "executor/device.h"
#include "framework/registry.h"
#include "operators/cuda/fused.h"
#include "operators/cuda/primitives.h"

namespace oarlock::cuda {
namespace {

class CudaBackend final : public DeviceBackend {
 public:
  bool CanFuse(const PrimitiveCall& call) const override {
    return call.def->elementwise.has_value();
  }
  bool TakesEpilogue(const Group&, bool) const override { return false; }
  GeneratedLoop GenerateLoop(const CallGraph&, const NestedCall&) const override { return {}; }

  bool SplitsLongSums() const override { return false; }
  void Prepare(CallGraph&, const BuildStrategy&) const override {}

  std::unique_ptr<Kernel> MakeKernel(const Group& group) const override {
    const PrimitiveCall& first = group.calls.front();
    std::optional<Recipe> recipe;
    if (group.kind == Group::Kind::kTiles) {
      AddFused(recipe.emplace(), group.calls, group.row_choices.back());
    } else {
      recipe = RecipeFor(first);
    }
    return recipe ? std::make_unique<RecipeKernel>(std::move(*recipe), group)
                  : MakeHostKernel(group);
  }

  std::unique_ptr<Stream> MakeStream(int index) const override {
    return std::make_unique<CudaStream>(index);
  }

  void RequireUsable() const override {
    StartDriver();
    int count = 0;
    NVIDIA_CALL(cuDeviceGetCount, &count);
    Require(count > 0, "there is no GPU");
    for (const char* function : {"nvrtcCreateProgram", "cublasCreate_v2", "cudnnCreate"})
      FindFunction(function);
  }
};

}  // namespace
}  // namespace oarlock::cuda

extern "C" const oarlock::DeviceBackend* OAR_CudaBackend() {
  static const oarlock::cuda::CudaBackend backend;
  return &backend;
}
