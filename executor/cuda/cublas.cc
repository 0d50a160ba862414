#include "executor/cuda/cublas.h"

namespace oarlock::cuda {
namespace {

// The workspace size that NVIDIA recommends for Hopper. Given a workspace, cuBLAS allocates nothing
// during a graph capture.
constexpr int64_t kCublasWorkspace = 32 << 20;

}  // namespace

Cublas::Cublas(const Gpu& gpu, CUstream stream) : workspace_(gpu.Allocate(kCublasWorkspace)) {
  cublasHandle_t handle = nullptr;
  NVIDIA_CALL(cublasCreate, &handle);
  handle_.reset(handle,
                [](cublasHandle_t owned) { Release([&] { NVIDIA_CALL(cublasDestroy, owned); }); });
  NVIDIA_CALL(cublasSetStream, handle, stream);  // This resets the workspace, so it comes first.
  NVIDIA_CALL(cublasSetWorkspace, handle, workspace_.get(), kCublasWorkspace);
}

void Cublas::Multiply(const Gemm& gemm, const void* a, const void* b, void* c, bool allow_tf32) {
  if (allow_tf32 != allows_tf32_) {
    NVIDIA_CALL(cublasSetMathMode, handle_.get(),
                allow_tf32 ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH);
    allows_tf32_ = allow_tf32;
  }
  VisitFloat(gemm.dtype, [&]<class T>(T zero) {
    const T one = 1;
    const auto op = [](const Gemm::Matrix& x) { return x.transposed ? CUBLAS_OP_T : CUBLAS_OP_N; };
    const auto single = [](auto... arguments) {
      if constexpr (sizeof(T) == 4)
        NVIDIA_CALL(cublasSgemm, arguments...);
      else
        NVIDIA_CALL(cublasDgemm, arguments...);
    };
    const auto batched = [](auto... arguments) {
      if constexpr (sizeof(T) == 4)
        NVIDIA_CALL(cublasSgemmStridedBatched, arguments...);
      else
        NVIDIA_CALL(cublasDgemmStridedBatched, arguments...);
    };
    const auto* const left = static_cast<const T*>(a);
    const auto* const right = static_cast<const T*>(b);
    if (gemm.batch == 1) {
      single(handle_.get(), op(gemm.a), op(gemm.b), gemm.m, gemm.n, gemm.k, &one, left,
             gemm.a.leading, right, gemm.b.leading, &zero, static_cast<T*>(c), gemm.c.leading);
    } else {
      batched(handle_.get(), op(gemm.a), op(gemm.b), gemm.m, gemm.n, gemm.k, &one, left,
              gemm.a.leading, gemm.a.batch_stride, right, gemm.b.leading, gemm.b.batch_stride,
              &zero, static_cast<T*>(c), gemm.c.leading, gemm.c.batch_stride, gemm.batch);
    }
  });
}

}  // namespace oarlock::cuda
