// An executor's stream on a GPU, with the libraries' handles and the record of a failure.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "executor/cuda/cublas.h"
#include "executor/cuda/cudnn.h"
#include "executor/cuda/gpu.h"
#include "executor/cuda/pinned_memory.h"
#include "executor/runtime/stream.h"

namespace oarlock::cuda {

// What a kernel records when it rejects an index. The layout must match
// operators/cuda/device/prelude.cuh.
struct Failure {
  int64_t kernel;  // The address of its RecipeKernel, or 0.
  int64_t step;
  int64_t segment_start;
  int64_t position;
  int64_t index;
  int64_t size;
};

// Wait throws this when a kernel has recorded a Failure. It does not derive from Error, so that the
// instruction which happened to wait is not blamed.
struct RejectedData : std::exception {
  explicit RejectedData(const Error& error) : kind(error.kind()), message(error.what()) {}
  ErrorKind kind;
  std::string message;
};

// The flags that change what is issued.
struct Settings {
  bool cublas_allow_tf32 = false;
  Cudnn::Rules cudnn;

  bool operator==(const Settings&) const = default;
};

class CudaStream final : public Stream {
 public:
  explicit CudaStream(int index) : index_(index) {}
  CudaStream(const CudaStream&) = delete;
  CudaStream& operator=(const CudaStream&) = delete;
  ~CudaStream() override;

  void Open() override;
  std::unique_ptr<Frame> MakeFrame(std::shared_ptr<const Plan> plan) override;
  std::shared_ptr<std::byte> Allocate(int64_t bytes) override;
  void Trim() override;
  std::shared_ptr<std::byte> AllocateInOrder(int64_t bytes) override;
  std::byte* Constant(const Tensor& value) override { return gpu_->Constant(value); }
  void Copy(std::byte* to, const std::byte* from, int64_t bytes) override;
  void Upload(std::byte* to, const std::byte* host, int64_t bytes) override;
  void Download(std::byte* host, const std::byte* from, int64_t bytes) override;
  void Wait() override;

  // Allocates pinned memory in advance, for copies of this many bytes and for a Wait.
  void Reserve(int64_t bytes);
  // For a run that ends early: waits for its work, and forgets its downloads and its failure.
  void Abandon() noexcept;

  // Captures the work that `issue` issues as a CUDA graph, without running it.
  std::shared_ptr<CUgraphExec_st> Capture(const std::function<void()>& issue);

  Gpu& gpu() const { return *gpu_; }
  CUstream handle() const { return stream_; }
  const std::byte* failure() const { return failure_.get(); }
  Cublas& cublas();
  Cudnn& cudnn();

  Settings settings;  // The settings of the current run.

 private:
  struct Arrival {
    std::byte* host;
    const std::byte* pinned;
    int64_t bytes;
  };

  int index_;
  Gpu* gpu_ = nullptr;  // Set once it is open.
  CUstream stream_ = nullptr;
  std::shared_ptr<std::byte> failure_;
  PinnedMemory pinned_;
  std::vector<Arrival> arrivals_;
  std::optional<Cublas> cublas_;
  std::optional<Cudnn> cudnn_;
};

}  // namespace oarlock::cuda
