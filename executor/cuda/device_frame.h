// Runs one plan on a GPU. A run uploads its feeds, issues its instructions, starts the download of
// its fetches and then waits once. Persistables stay on the GPU, and their scope downloads them on
// demand.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "executor/cuda/stream.h"
#include "executor/runtime/frame.h"

namespace oarlock::cuda {

class DeviceFrame final : public Frame {
 public:
  DeviceFrame(std::shared_ptr<const Plan> plan, CudaStream& stream);

  // The frame's memory holds the arena, and then the feeds and the results.
  int64_t bytes() const override { return bytes_; }
  std::vector<Tensor> Run(std::span<const Tensor* const> feeds, Scope& scope, std::byte* memory,
                          const RunResources& resources, const std::function<void()>& poll,
                          Profiler* profiler) override;

 private:
  // Returns the copies that the run will use, one for each of Plan::held.
  std::vector<std::shared_ptr<DeviceCopy>> BindCopies(Scope& scope);
  void Issue(RunContext& context, bool may_capture);
  void TryCapture(const RunContext& context);

  CudaStream& stream_;
  std::vector<Address> ports_;  // For each slot of a feed or a result, its offset.
  int64_t bytes_;
  int64_t pinned_bytes_ = 0;
  // A CUDA graph has addresses built in, so one is captured only when a run has the same slots and
  // settings as the run before.
  std::vector<std::byte*> last_slots_;
  std::optional<Settings> last_settings_;
  std::shared_ptr<CUgraphExec_st> graph_;
  int failed_captures_ = 0;
};

}  // namespace oarlock::cuda
