#include "executor/cuda/stream.h"

#include <algorithm>
#include <cstring>
#include <shared_mutex>

#include "executor/cuda/device_frame.h"
#include "executor/cuda/recipe_kernel.h"

namespace oarlock::cuda {
namespace {

// Destroying a library's handle synchronizes the whole GPU, which breaks every capture in progress.
// So captures hold this lock shared, and destruction holds it exclusively.
std::shared_mutex captures;

}  // namespace

CudaStream::~CudaStream() {
  if (gpu_ == nullptr) return;
  Release([&] {
    const Gpu::Use use(*gpu_);
    const std::scoped_lock lock(captures);
    cudnn_.reset();
    cublas_.reset();
    pinned_ = {};
    NVIDIA_CALL(cuStreamDestroy, stream_);
    gpu_->Sweep();
  });
}

void CudaStream::Open() {
  StartDriver();
  if (gpu_ != nullptr) return;
  Gpu& gpu = Gpu::At(index_);
  const Gpu::Use use(gpu);
  failure_ = gpu.Upload(Tensor::Of({sizeof(Failure) / 8}, Ints(sizeof(Failure) / 8)));
  NVIDIA_CALL(cuStreamCreate, &stream_, CU_STREAM_NON_BLOCKING);
  gpu_ = &gpu;
}

std::unique_ptr<Frame> CudaStream::MakeFrame(std::shared_ptr<const Plan> plan) {
  if (gpu_ != nullptr) gpu_->Sweep();
  return std::make_unique<DeviceFrame>(std::move(plan), *this);
}

std::shared_ptr<std::byte> CudaStream::Allocate(int64_t bytes) {
  Open();
  return gpu_->Allocate(bytes);
}

void CudaStream::Trim() {
  if (gpu_ == nullptr || IsForkedChild()) return;
  const Gpu::Use use(*gpu_);
  pinned_ = {};
  gpu_->Sweep();
}

std::shared_ptr<std::byte> CudaStream::AllocateInOrder(int64_t bytes) {
  CUdeviceptr address = 0;
  NVIDIA_CALL(cuMemAllocAsync, &address, std::max<int64_t>(bytes, 1), stream_);
  return {reinterpret_cast<std::byte*>(address), [this](std::byte* memory) {
            Release([&] {
              const Gpu::Use use(*gpu_);
              NVIDIA_CALL(cuMemFreeAsync, OnDevice(memory), stream_);
            });
          }};
}

void CudaStream::Copy(std::byte* to, const std::byte* from, int64_t bytes) {
  if (bytes > 0) NVIDIA_CALL(cuMemcpyDtoDAsync, OnDevice(to), OnDevice(from), bytes, stream_);
}

void CudaStream::Upload(std::byte* to, const std::byte* host, int64_t bytes) {
  if (bytes == 0) return;
  std::byte* const pinned = pinned_.Take(bytes);
  std::memcpy(pinned, host, bytes);
  NVIDIA_CALL(cuMemcpyHtoDAsync, OnDevice(to), pinned, bytes, stream_);
}

void CudaStream::Download(std::byte* host, const std::byte* from, int64_t bytes) {
  if (bytes == 0) return;
  std::byte* const pinned = pinned_.Take(bytes);
  NVIDIA_CALL(cuMemcpyDtoHAsync, pinned, OnDevice(from), bytes, stream_);
  arrivals_.push_back({host, pinned, bytes});
}

void CudaStream::Wait() {
  Failure failure = {};
  Download(reinterpret_cast<std::byte*>(&failure), failure_.get(), sizeof(failure));
  NVIDIA_CALL(cuStreamSynchronize, stream_);
  for (const auto& [host, pinned, bytes] : arrivals_) std::memcpy(host, pinned, bytes);
  arrivals_.clear();
  pinned_.Reset();
  if (failure.kernel != 0)
    throw RejectedData(reinterpret_cast<const RecipeKernel*>(failure.kernel)->Reason(failure));
}

void CudaStream::Reserve(int64_t bytes) {
  pinned_.Take(bytes + RoundUp(sizeof(Failure), kAlignment));
  pinned_.Reset();
}

void CudaStream::Abandon() noexcept {
  arrivals_.clear();
  Release([&] {
    NVIDIA_CALL(cuMemsetD8Async, OnDevice(failure_.get()), 0, sizeof(Failure), stream_);
    NVIDIA_CALL(cuStreamSynchronize, stream_);
    pinned_.Reset();
  });
}

std::shared_ptr<CUgraphExec_st> CudaStream::Capture(const std::function<void()>& issue) {
  const std::shared_lock lock(captures);
  // Relaxed, so that no other thread is barred from allocating.
  NVIDIA_CALL(cuStreamBeginCapture, stream_, CU_STREAM_CAPTURE_MODE_RELAXED);
  std::exception_ptr stopped;
  try {
    issue();
  } catch (...) {
    stopped = std::current_exception();
  }
  CUgraph graph = nullptr;
  const CUresult status = NVIDIA_STATUS(cuStreamEndCapture, stream_, &graph);
  const std::shared_ptr<CUgraph_st> owner(graph, [](CUgraph owned) {
    if (owned != nullptr) Release([&] { NVIDIA_CALL(cuGraphDestroy, owned); });
  });
  if (stopped) std::rethrow_exception(stopped);
  Check(status, "cuStreamEndCapture");
  CUgraphExec replay = nullptr;
  NVIDIA_CALL(cuGraphInstantiateWithFlags, &replay, graph, 0);
  return {replay, [gpu = gpu_](CUgraphExec owned) {
            Release([&] {
              const Gpu::Use use(*gpu);
              NVIDIA_CALL(cuGraphExecDestroy, owned);
            });
          }};
}

Cublas& CudaStream::cublas() { return cublas_ ? *cublas_ : cublas_.emplace(*gpu_, stream_); }
Cudnn& CudaStream::cudnn() { return cudnn_ ? *cudnn_ : cudnn_.emplace(stream_); }

}  // namespace oarlock::cuda
