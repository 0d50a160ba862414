// gemm as BLAS defines it: C = alpha op(A) op(B) + beta C, where op(A) is m x k, op(B) is k x n,
// and element (i, j) of a stored matrix lies at i + j * ld. C is not read if beta is 0.
#include <cublas_v2.h>

#include <algorithm>
#include <vector>

#include "tests/executor/cuda/simulator/simulator.h"

struct cublasContext {
  CUstream stream = nullptr;
  bool has_workspace = false;
  cublasMath_t math = CUBLAS_DEFAULT_MATH;
};

namespace simulator {
namespace {

template <class T>
cublasStatus_t Gemm(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b,
                    int64_t m, int64_t n, int64_t k, const T* alpha, const T* a, int64_t lda,
                    int64_t stride_a, const T* b, int64_t ldb, int64_t stride_b, const T* beta,
                    T* c, int64_t ldc, int64_t stride_c, int64_t batch) {
  const bool flip_a = op_a != CUBLAS_OP_N;
  const bool flip_b = op_b != CUBLAS_OP_N;
  const auto fits = [&](const T* x, int64_t rows, int64_t columns, int64_t ld, int64_t stride) {
    return ld >= std::max<int64_t>(rows, 1) && (batch == 1 || stride > 0) &&
           IsOnDevice(x, ((batch - 1) * stride + (columns - 1) * ld + rows) * int64_t{sizeof(T)});
  };
  if (std::min({m, n, k, batch}) < 1 || !fits(a, flip_a ? k : m, flip_a ? m : k, lda, stride_a) ||
      !fits(b, flip_b ? n : k, flip_b ? k : n, ldb, stride_b) || !fits(c, m, n, ldc, stride_c) ||
      handle->stream == nullptr || !handle->has_workspace)
    return CUBLAS_STATUS_INVALID_VALUE;
  Count(handle->math == CUBLAS_DEFAULT_MATH ? "products" : "tf32 products");
  const auto run = [=, alpha = *alpha, beta = *beta] {
    std::vector<T> left(m * k);
    std::vector<T> column(m);
    for (int64_t p = 0; p < batch; ++p) {
      for (int64_t l = 0; l < k; ++l) {
        for (int64_t i = 0; i < m; ++i)
          left[l * m + i] = a[p * stride_a + (flip_a ? l + i * lda : i + l * lda)];
      }
      for (int64_t j = 0; j < n; ++j) {
        std::ranges::fill(column, 0);
        for (int64_t l = 0; l < k; ++l) {
          const T factor = b[p * stride_b + (flip_b ? j + l * ldb : l + j * ldb)];
          for (int64_t i = 0; i < m; ++i) column[i] += left[l * m + i] * factor;
        }
        T* const out = c + p * stride_c + j * ldc;
        for (int64_t i = 0; i < m; ++i)
          out[i] = alpha * column[i] + (beta == 0 ? 0 : beta * out[i]);
      }
    }
  };
  return Enqueue(handle->stream, run) ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_INITIALIZED;
}

}  // namespace
}  // namespace simulator

const char* cublasGetStatusString(cublasStatus_t) { return "a simulated error"; }

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  *handle = new cublasContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  simulator::RequireDriver();
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  *handle = {stream, false, handle->math};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, size_t bytes) {
  handle->has_workspace =
      reinterpret_cast<uintptr_t>(workspace) % 256 == 0 && simulator::IsOnDevice(workspace, bytes);
  return handle->has_workspace ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t math) {
  handle->math = math;
  return CUBLAS_STATUS_SUCCESS;
}

#define DEFINE_GEMMS(T, single, batched)                                                           \
  cublasStatus_t single(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b,     \
                        int m, int n, int k, const T* alpha, const T* a, int lda, const T* b,      \
                        int ldb, const T* beta, T* c, int ldc) {                                   \
    return simulator::Gemm(handle, op_a, op_b, m, n, k, alpha, a, lda, 0, b, ldb, 0, beta, c, ldc, \
                           0, 1);                                                                  \
  }                                                                                                \
  cublasStatus_t batched(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b,    \
                         int m, int n, int k, const T* alpha, const T* a, int lda,                 \
                         long long stride_a, const T* b, int ldb, long long stride_b,              \
                         const T* beta, T* c, int ldc, long long stride_c, int batch) {            \
    return simulator::Gemm(handle, op_a, op_b, m, n, k, alpha, a, lda, stride_a, b, ldb, stride_b, \
                           beta, c, ldc, stride_c, batch);                                         \
  }

DEFINE_GEMMS(float, cublasSgemm, cublasSgemmStridedBatched)
DEFINE_GEMMS(double, cublasDgemm, cublasDgemmStridedBatched)
