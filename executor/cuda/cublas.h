// A cuBLAS handle on one stream.
#pragma once

#include <memory>

#include "executor/cuda/gpu.h"
#include "operators/cuda/recipe.h"

namespace oarlock::cuda {

// The calling thread must hold a Gpu::Use during every call, including the destructor.
class Cublas {
 public:
  Cublas(const Gpu& gpu, CUstream stream);

  void Multiply(const Gemm& gemm, const void* a, const void* b, void* c, bool allow_tf32);

 private:
  std::shared_ptr<std::byte> workspace_;
  std::shared_ptr<cublasContext> handle_;
  bool allows_tf32_ = false;
};

}  // namespace oarlock::cuda
