// One GPU, with what all executors on it share: its context, its kernels and its constants.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <utility>

#include "executor/cuda/nvidia.h"
#include "framework/tensor.h"

namespace oarlock::cuda {

// Any thread may use it. It lasts as long as the process.
class Gpu {
 public:
  // Fails if there is no GPU with that index.
  static Gpu& At(int index);

  // While it lives, this thread's CUDA calls go to the GPU. It uses the primary context, as other
  // frameworks in the process do, and restores the previous context afterwards.
  class Use {
   public:
    explicit Use(const Gpu& gpu);
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    ~Use();
  };

  std::shared_ptr<std::byte> Allocate(int64_t bytes) const;
  // Upload and Download return when the copy has finished.
  std::shared_ptr<std::byte> Upload(const Tensor& host) const;
  void Download(const Tensor& host, const std::byte* from) const;

  CUfunction Function(const std::string& source);
  // See Stream::Constant.
  std::byte* Constant(const Tensor& value);
  // Frees the device copies of constants that no longer exist.
  void Sweep();

 private:
  struct Uploaded {
    std::weak_ptr<std::byte> source;
    std::shared_ptr<std::byte> copy;
  };

  explicit Gpu(int index);

  CUcontext context_ = nullptr;
  CUstream transfers_ = nullptr;
  int architecture_ = 0;
  std::mutex functions_mutex_;
  std::unordered_map<std::string, CUfunction> functions_;
  std::mutex constants_mutex_;
  std::map<std::pair<const std::byte*, int64_t>, Uploaded> constants_;
};

}  // namespace oarlock::cuda
